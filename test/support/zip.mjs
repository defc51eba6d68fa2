import { crc32, deflateRawSync } from 'node:zlib';

/** A zip archive of `{ name: content }`. Content may be `{ packed, size }`, to state any size. */
export function zip(files, { stored = false, zip64 = false } = {}) {
  const bodies = [];
  const directory = [];
  let offset = 0;
  for (const [name, content] of Object.entries(files)) {
    const plain = Buffer.from(content.packed ? '' : content);
    const { packed = stored ? plain : deflateRawSync(plain), size = plain.length } = content;
    const common = Buffer.alloc(26);
    common.writeUInt16LE(45, 0);
    common.writeUInt16LE(stored ? 0 : 8, 4);
    common.writeUInt32LE(crc32(plain), 10);
    common.writeUInt32LE(zip64 ? 0xffffffff : packed.length, 14);
    common.writeUInt32LE(zip64 ? 0xffffffff : size, 18);
    common.writeUInt16LE(name.length, 22);
    common.writeUInt16LE(zip64 ? 20 : 0, 24);
    const sizes = Buffer.from(BigUint64Array.of(BigInt(size), BigInt(packed.length)).buffer);
    const tail = Buffer.concat([Buffer.from(name), ...(zip64 ? [Buffer.of(1, 0, 16, 0), sizes] : [])]);
    const place = Buffer.alloc(14);
    place.writeUInt32LE(offset, 10);
    bodies.push(Buffer.concat([Buffer.from('PK\x03\x04'), common, tail, packed]));
    directory.push(Buffer.concat([Buffer.from('PK\x01\x02\x2d\0'), common, place, tail]));
    offset += bodies.at(-1).length;
  }
  const end = Buffer.from(`PK\x05\x06${'\0'.repeat(18)}`);
  end.writeUInt16LE(directory.length, 8);
  end.writeUInt16LE(directory.length, 10);
  end.writeUInt32LE(Buffer.concat(directory).length, 12);
  end.writeUInt32LE(offset, 16);
  return Buffer.concat([...bodies, ...directory, end]);
}
