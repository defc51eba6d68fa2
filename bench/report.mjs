// A row is what `compare` gives, or `{ label, figure, target?, met? }` with text for figure and target.
import { availableParallelism, cpus, platform, totalmem } from 'node:os';

export const count = (number) => Math.round(number).toLocaleString('en-US');
export const megabytes = (bytes) => `${count(bytes / 1e6)} MB`;
const seconds = (time) => (time < 1 ? `${count(time * 1000)} ms` : `${time.toFixed(2)} s`);

export function describeRow(row) {
  if (row.ratio === undefined) return `${row.label}: ${row.figure}`;
  return `${row.label}: ${row.ratio.toFixed(2)} (${usage(row.ours)} against ${usage(row.peer)})`;
}

export function renderReport(rows, { records, pairs }) {
  const machine = `${availableParallelism()} cores of ${cpus()[0]?.model.trim()}, ${count(totalmem() / 2 ** 30)} GiB`;
  const ratios = rows.filter((row) => row.ratio !== undefined).map(ratioCells);
  const figures = rows
    .filter((row) => row.ratio === undefined)
    .map((row) => [row.label, row.figure, withVerdict(row.target, row.met)]);
  return [
    `${count(records)} records unless stated; medians of ${pairs} pairs. ${machine}, ${platform()}, Node ${process.version}.`,
    table(['Case', 'Against', 'Ratio', 'Range', 'Target', 'Wall, CPU, peak memory', 'The same, against'], ratios),
    table(['Case', 'Figure', 'Target'], figures),
  ]
    .filter(Boolean)
    .join('\n\n');
}

function ratioCells(row) {
  const goals = [withVerdict(row.target?.toFixed(2), row.ratio <= row.target)];
  if (row.megabytes) goals.push(withVerdict(`${row.megabytes} MB`, row.ours.memory < row.megabytes * 1e6));
  const range = row.range.map((ratio) => ratio.toFixed(2)).join(' to ');
  return [row.label, row.against, row.ratio.toFixed(2), range, goals.join(', '), usage(row.ours), usage(row.peer)];
}

function withVerdict(target, met) {
  if (target === undefined) return '';
  return met === false ? `${target} **missed**` : target;
}

function usage({ wall, cpu, memory }) {
  return [seconds(wall), seconds(cpu), ...(memory ? [megabytes(memory)] : [])].join(', ');
}

function table(headings, rows) {
  if (rows.length === 0) return '';
  return [headings, headings.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}
