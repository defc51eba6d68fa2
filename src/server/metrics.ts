import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';

/** `/metrics` needs no token, so no label holds a collection, a key or an environment. */
export function createMetrics() {
  const registry = new Registry();
  const registers = [registry];
  collectDefaultMetrics({ register: registry });
  return {
    registry,
    requests: new Histogram({
      name: 'deltamark_http_request_duration_seconds',
      help: 'Time to answer a request.',
      labelNames: ['method', 'route', 'status'],
      buckets: [0.005, 0.025, 0.1, 0.5, 2.5, 10, 60],
      registers,
    }),
    underWay: new Gauge({ name: 'deltamark_http_requests_in_flight', help: 'Requests under way.', registers }),
    events: new Counter({
      name: 'deltamark_run_events_total',
      help: 'Runs that were held, failed or approved.',
      labelNames: ['event'],
      registers,
    }),
    pipelineRuns: new Counter({
      name: 'deltamark_pipeline_runs_total',
      help: 'Pipeline runs that ended, and scheduled ones that were skipped or missed.',
      labelNames: ['pipeline', 'status'],
      registers,
    }),
    pipelineSuccess: new Gauge({
      name: 'deltamark_pipeline_last_success_timestamp_seconds',
      help: 'When this process last saw the pipeline commit everything.',
      labelNames: ['pipeline'],
      registers,
    }),
  };
}

export type Metrics = ReturnType<typeof createMetrics>;
