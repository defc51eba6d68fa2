import { systemHost } from '../../ledger/host.ts';
import type { TemporalLauncher } from '../../temporal/launcher.ts';
import type { Launcher } from './launcher.ts';
import type { RunWatch } from './run-watch.ts';

/** Leaves schedules and runs to Temporal, where they go on when the service stops. */
export function launchOnTemporal(temporal: TemporalLauncher, watch: RunWatch): Launcher {
  return {
    follow(entries) {
      watch.follow(entries.map(({ name }) => name));
      return temporal.syncSchedules(
        entries.flatMap(({ name, path, connectors, schedule }) =>
          schedule ? [{ name, path, connectors, ...schedule }] : [],
        ),
      );
    },
    running: (names) => temporal.running(names),
    async start({ name, path, connectors }, apply) {
      const runId = systemHost.newId();
      return (await temporal.start({ name, path, connectors, runId, apply })) ? runId : undefined;
    },
    stop: () => watch.stop(),
  };
}
