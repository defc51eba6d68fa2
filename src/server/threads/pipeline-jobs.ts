import { readdir, stat } from 'node:fs/promises';
import { basename, parse, relative, resolve } from 'node:path';
import type { Problem } from '../../core/change.ts';
import { DeltamarkError, messageOf } from '../../core/errors.ts';
import { quote } from '../../core/text.ts';
import type { PipelineOutline, PipelineProblem, PipelineSummary } from '../../pipeline/summary.ts';
import type { JobContext } from './protocol.ts';

export interface PipelineFolder {
  dir: string;
  /** The default is the folder's own `connectors.yaml`, if it has one. */
  connectors: string | undefined;
}

/** What it takes to run a pipeline. Paths are absolute. */
export interface PipelineAddress {
  /** The file's name without its extension, if the file is invalid. */
  name: string;
  path: string;
  connectors: string | undefined;
}

export interface PipelineFile extends PipelineAddress {
  /** Its name in the folder. */
  file: string;
  outline: PipelineOutline | undefined;
  problems: PipelineProblem[];
}

export interface PipelineOrder extends PipelineAddress {
  runId: string;
  /** A held run whose changes it delivers. */
  apply: string | undefined;
  /** The time that its schedule named. Nobody waits for such a run, so a failure to start is left in the ledger. */
  due: Date | undefined;
}

/** Undefined if the files still have the `known` stamp. */
export async function readPipelines(
  folder: PipelineFolder & { known: string | undefined },
): Promise<{ files: PipelineFile[]; stamp: string } | undefined> {
  const { paths, connectors } = await listFolder(folder);
  const stamp = await stampOf(connectors === undefined ? paths : [...paths, connectors]);
  if (stamp === folder.known) return undefined;

  const { validatePipeline } = await import('../../app/run-pipeline.ts');
  const files: PipelineFile[] = [];
  for (const path of paths) {
    const file = basename(path);
    const validation = await validatePipeline(path, { connectors });
    const problems = validation.problems.map((problem) => ({ ...problem, file: relative(folder.dir, problem.file) }));
    const twin = files.find(({ outline }) => outline && outline.name === validation.pipeline?.name);
    if (twin) {
      const message = `${twin.file} has the name ${quote(twin.name)} too. Give each pipeline its own.`;
      problems.push({ file, line: 1, column: 1, severity: 'error', message });
    }
    const outline = twin ? undefined : validation.pipeline;
    files.push({ name: outline?.name ?? parse(file).name, path, connectors, file, outline, problems });
  }
  return { files, stamp };
}

export async function runPipelineFile(
  { name, path, connectors, runId, apply, due }: PipelineOrder,
  { engine, signal, notify }: JobContext,
): Promise<{ status: PipelineSummary['status']; problem: Problem | undefined }> {
  const { runPipelineOn } = await import('../../app/run-pipeline.ts');
  try {
    const { status, problem } = await runPipelineOn(engine, path, {
      ...{ connectors, runId, apply, signal },
      onEvent: (event) => {
        if (event.type !== 'progress') notify({ pipeline: event });
      },
      wrapRun: (run) => {
        if (run.id === runId) notify({ started: runId });
        return run;
      },
    });
    return { status, problem };
  } catch (error) {
    if (due) await (await engine.startRun({ kind: 'pipeline', name, id: runId })).end({ error });
    throw error;
  }
}

async function listFolder({ dir, connectors }: PipelineFolder): Promise<{ paths: string[]; connectors?: string }> {
  const names = await readdir(dir).catch((cause) => {
    throw new DeltamarkError('INVALID_CONFIG', `Cannot read the pipelines folder: ${messageOf(cause)}.`, {
      hint: 'Give --pipelines a folder of YAML files.',
      cause,
    });
  });
  const yaml = names.filter((name) => /^[^.].*\.ya?ml$/i.test(name)).map((name) => resolve(dir, name));
  const own = yaml.find((path) => parse(path).name === 'connectors');
  return { paths: yaml.filter((path) => path !== own && path !== connectors).sort(), connectors: connectors ?? own };
}

async function stampOf(paths: readonly string[]): Promise<string> {
  const stats = await Promise.all(paths.map((path) => stat(path).catch(() => undefined)));
  return JSON.stringify([paths, stats.map((found) => found && [found.ino, found.size, found.ctimeMs])]);
}
