// Invented customers. Each follows from its id and the number of its edits, so none has to be kept in memory.
import { createRandom } from './random.mjs';

const words = (text) => text.split(' ');

export const COLUMNS = words('id first last email phone street city country status balance updated note');

const FIRST = words('Ada Bruno Chloé Dmitri Elif Farid Greta Hiro Inès Jonas Kemi Lars Mei Noor Oskar Priya Rui Sanna');
const LAST = words('Abara Berg Costa Dubois Eze Fischer Gómez Haddad Ito Jansen Kowal Lund Müller Novak Okoye Patel');
const STREETS = words('Alder Birch Canal Dock Elm Ferry Garden Harbour Iron Juniper Kiln Linden Mill Orchard');
const STREET_KINDS = words('Road Street Lane Way');
const PLACES = words(
  'Leeds/GB Lyon/FR Köln/DE Porto/PT Malmö/SE Łódź/PL Austin/US Toronto/CA 大阪/JP Pune/IN Lagos/NG Perth/AU Turin/IT',
).map((place) => place.split('/'));
const STATUSES = words('active active active trial paused closed');
const PLAIN_NOTES = ['', '', 'prefers email', 'renewal due in spring', 'key account', 'met at the trade fair'];
const QUOTED_NOTES = ['call first, then write', 'asked for the "gold" plan', 'moved in May\nnew address confirmed'];

const two = (number) => String(number).padStart(2, '0');
const ascii = (name) => name.normalize('NFD').replace(/\W/g, '').toLowerCase();
const MAILBOXES = new Map([...FIRST, ...LAST].map((name) => [name, ascii(name)]));

/** Every edit changes the balance and the time, and may change the status. */
export function customer(id, edits) {
  const random = createRandom(id);
  const edited = createRandom(id + Math.imul(edits + 1, 0x3c6ef372));
  const pick = (choices) => choices[random(choices.length)];
  const [first, last, [city, country]] = [pick(FIRST), pick(LAST), pick(PLACES)];
  const cents = random(900_000) + edits * 1_237;
  return {
    id,
    first,
    last,
    email: `${MAILBOXES.get(first)}.${MAILBOXES.get(last)}${id}@example.com`,
    phone: `+1-555-${1000 + random(9000)}-${100 + random(900)}`,
    street: `${1 + random(300)} ${pick(STREETS)} ${pick(STREET_KINDS)}`,
    city,
    country,
    status: STATUSES[edited(STATUSES.length)],
    balance: `${Math.floor(cents / 100)}.${two(cents % 100)}`,
    updated: `${2020 + edits}-${two(1 + edited(12))}-${two(1 + edited(28))}T${two(edited(24))}:${two(edited(60))}:00.000Z`,
    note: pick(random(10) === 0 ? QUOTED_NOTES : PLAIN_NOTES),
  };
}
