// Parses an XML file and keeps nothing. Usage: saxes.mjs FILE
import { createReadStream } from 'node:fs';
import { SaxesParser } from 'saxes';

const parser = new SaxesParser();
for await (const text of createReadStream(process.argv[2], 'utf8')) parser.write(text);
parser.close();
