import pino, { type Logger } from 'pino';

/** If nobody reads standard error, lines past this much are dropped, rather than stall requests or fill the memory. */
const BACKLOG_BYTES = 16 * 1024 * 1024;

/** One JSON object a line, on standard error. */
export function createLog(level: string): Logger {
  const formatters = { level: (label: string) => ({ level: label }) };
  return pino(
    { level, base: undefined, timestamp: pino.stdTimeFunctions.isoTime, formatters },
    pino.destination({ dest: 2, sync: false, maxLength: BACKLOG_BYTES }),
  );
}
