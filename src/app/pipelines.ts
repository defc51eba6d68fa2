import type { PipelineOptions, ValidateOptions } from '../pipeline/options.ts';
import type { PipelineSummary, Validation } from '../pipeline/summary.ts';

// The library's doors to pipelines. Whoever only finds changes never loads YAML, JSONata or zod.

/**
 * Runs a pipeline file. Rejects if it cannot start, as with an invalid file. Once it has, the summary's `status` and
 * `problem` say how it ended.
 */
export async function runPipeline(path: string, options?: PipelineOptions): Promise<PipelineSummary> {
  return (await import('./run-pipeline.ts')).runPipeline(path, options);
}

/** Finds every problem in a pipeline file, its connectors' settings and the pipelines that it calls. Connects to nothing. */
export async function validatePipeline(path: string, options?: ValidateOptions): Promise<Validation> {
  return (await import('./run-pipeline.ts')).validatePipeline(path, options);
}
