import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { compare, timeProcess } from '../measure.mjs';
import { count } from '../report.mjs';
import { deltamarkSide } from '../sides.mjs';
import { dayAfter, firstDay } from '../workload/days.mjs';
import { extractOf } from '../workload/extracts.mjs';
import { CSV } from '../workload/shapes.mjs';

async function startUp({ dir, pairs }) {
  const empty = join(dir, 'empty.cjs');
  writeFileSync(empty, '');
  async function overEmptyNode(label, targetMs, run) {
    // Such short runs are cheap and noisy, so there are more of them.
    const { ours, peer } = await compare({ pairs: pairs * 4, ours: run, peer: () => timeProcess([empty]) });
    const ms = (ours.wall - peer.wall) * 1000;
    const figure = `${count(ms)} ms more than an empty Node process, which takes ${count(peer.wall * 1000)} ms`;
    return { label, figure, target: `${targetMs} ms`, met: ms <= targetMs };
  }

  const side = deltamarkSide(dir);
  const day = firstDay(100);
  const extract = extractOf(CSV, dayAfter(day));
  await side.adopt(extractOf(CSV, day));
  return [
    await overEmptyNode('`deltamark --version`', 60, () => side.command(['--version'])),
    await overEmptyNode('A run on 100 rows', 150, () => side.run(extract)),
  ];
}

export const cases = { 'start-up': startUp };
