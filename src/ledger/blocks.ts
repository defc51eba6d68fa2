import { damaged } from './damage.ts';
import type { Address } from './entries.ts';
import { sharedKernel } from './kernel.ts';
import { indexesIn } from './segments.ts';
import type { Sql } from './store.ts';
import { type Block, decodeVersion, type Version } from './versions.ts';

/** Where blocks are read from. What is missing comes back undefined. */
export interface BlockSource {
  fetch(whole: readonly number[], slices: readonly Address[]): Promise<Fetched>;
}

export interface Fetched {
  whole: Map<number, Buffer>;
  slices: (Buffer | undefined)[];
}

/** From this many versions on, a whole block is cheaper than its slices. */
const WORTH_A_BLOCK = 4;
const NO_DATA: Buffer = Buffer.alloc(0);

export async function insertBlocks(sql: Sql, collection: number, part: number, blocks: Block[]): Promise<void> {
  const rows = blocks.map(({ id, data }) => [collection, id, part, data]);
  await sql.insert('blocks', ['collection', 'id', 'part', 'data'], rows);
}

export function blocksIn(sql: Sql, collection: number): BlockSource {
  return {
    async fetch(whole, slices) {
      const query = 'SELECT id, data FROM blocks WHERE collection = ? AND id IN (?)';
      const blocks = await sql.allIn<Block>(query, [collection], whole);
      return { whole: new Map(blocks.map(({ id, data }) => [id, data])), slices: await sql.slices(collection, slices) };
    },
  };
}

/** Reads versions and checks them. Within its budget it keeps the blocks that are asked for again and again. */
export class VersionReader {
  readonly #source: BlockSource;
  readonly #kept = new Map<number, Buffer>();
  readonly #demand = new Map<number, number>();
  #budget: number;

  constructor(source: BlockSource, budgetBytes = 0) {
    this.#source = source;
    this.#budget = budgetBytes;
  }

  read(addresses: readonly Address[]): Promise<Version[]> {
    return this.#read(addresses, decodeVersion);
  }

  /** An address may span several versions. */
  readBytes(addresses: readonly Address[]): Promise<Buffer[]> {
    return this.#read(addresses, (bytes, at, length) => bytes.subarray(at, at + length));
  }

  async #read<T>(addresses: readonly Address[], take: (bytes: Buffer, at: number, length: number) => T): Promise<T[]> {
    const wanted = this.#worthFetching(addresses);
    const isApart = ({ block }: Address): boolean => !wanted.has(block) && !this.#kept.has(block);
    // In the order of their blocks, so that the store reads each page once.
    const apart = indexesIn(0, addresses.length, (n) => isApart(addresses[n]!)).sort(
      (a, b) => addresses[a]!.block - addresses[b]!.block,
    );
    const asked = apart.map((n) => addresses[n]!);
    const { whole, slices }: Fetched =
      wanted.size + apart.length > 0 ? await this.#source.fetch([...wanted], asked) : { whole: new Map(), slices: [] };
    for (const id of wanted) {
      const data = checked(whole.get(id), id);
      if (this.#budget <= 0) continue;
      this.#kept.set(id, data);
      this.#budget -= data.length;
    }
    const found = new Array<T>(addresses.length);
    for (let at = 0; at < apart.length; at++) {
      const { block, length } = asked[at]!;
      found[apart[at]!] = take(checked(slices[at], block, length), 0, length);
    }
    let [id, data] = [-1, NO_DATA];
    for (let n = 0; n < addresses.length; n++) {
      if (found[n]) continue;
      const { block, offset, length } = addresses[n]!;
      if (block !== id) data = this.#kept.get(block) ?? whole.get(block)!;
      id = block;
      if (offset + length > data.length) throw damaged(`block ${block} is cut short`);
      found[n] = take(data, offset, length);
    }
    return found;
  }

  #worthFetching(addresses: readonly Address[]): Set<number> {
    const wanted = new Set<number>();
    if (this.#budget <= 0) this.#demand.clear();
    let last = -1;
    for (const { block } of addresses) {
      if (block === last || this.#kept.has(block)) continue;
      const demand = (this.#demand.get(block) ?? 0) + 1;
      this.#demand.set(block, demand);
      if (demand < WORTH_A_BLOCK) continue;
      wanted.add(block);
      last = block;
    }
    return wanted;
  }
}

function checked(bytes: Buffer | undefined, block: number, length?: number): Buffer {
  if (!bytes) throw damaged(`block ${block} is missing`);
  if (length !== undefined && bytes.length !== length) throw damaged(`block ${block} is cut short`);
  if (!sharedKernel().isIntact(bytes)) throw damaged(`block ${block} fails its checksum`);
  return bytes;
}

/** Reads a few versions inside a transaction. */
export function readVersions(sql: Sql, collection: number, addresses: readonly Address[]): Promise<Version[]> {
  return new VersionReader(blocksIn(sql, collection)).read(addresses);
}

/** Reads whole blocks inside a transaction, and checks them. */
export async function readBlocks(sql: Sql, collection: number, ids: readonly number[]): Promise<Block[]> {
  const { whole } = await blocksIn(sql, collection).fetch(ids, []);
  return ids.map((id) => ({ id, data: checked(whole.get(id), id) }));
}
