/**
 * Every command with its summary, under its heading in `--help`. Command NAME is `commands/NAME.ts`, which exports
 * `define(command: Command): void` and is loaded only when it runs.
 */
export const COMMAND_TABLE: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  'Find changes:': {
    changes: 'compare an extract with the baseline, release the changes, then commit',
    diff: 'compare two inputs; stores nothing',
    apply: 'release and commit exactly a plan or a held run',
    discard: 'give up a plan or a held run',
    profile: 'print how a file is read, and suggest keys',
  },
  'Key by key:': {
    filter: 'pass on the {"key","value"} lines that are new or changed',
    commit: "commit a run's released changes, or only some keys",
    clear: 'forget keys, so that their next values count as new',
  },
  'Look around:': {
    runs: 'list runs, newest first',
    show: 'show one run, or its changes',
    collections: 'list collections',
    explain: "show one key's versions, and why it is pending",
    failures: 'list the keys whose last delivery failed',
  },
  'Look after the ledger:': {
    resend: 'have the next run release keys although they are unchanged',
    reset: 'remove a collection with its history',
    retention: "set how long a collection's history is kept",
    export: 'write collections as JSON Lines',
    import: 'read collections that export wrote',
    compact: 'drop expired history and free its space',
    check: 'look for damage',
  },
  'Pipelines and the service:': {
    run: 'run a pipeline',
    validate: 'check a pipeline without running it',
    verify: "compare a pipeline's source with its destination",
    serve: 'start the HTTP service and the console',
    worker: 'work on the pipelines that run on Temporal',
    token: "manage the service's tokens",
  },
};
