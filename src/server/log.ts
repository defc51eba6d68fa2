import pino, { type Logger } from 'pino';

/** If nobody reads standard error, lines past this much are dropped, rather than stall requests or fill the memory. */
const BACKLOG_BYTES = 16 * 1024 * 1024;

/** One JSON object a line, on standard error. A write for each line would cost a tenth of the main thread's time. */
export function createLog(level: string): Logger {
  const formatters = { level: (label: string) => ({ level: label }) };
  return pino(
    { level, base: undefined, timestamp: pino.stdTimeFunctions.isoTime, formatters },
    pino.destination({ dest: 2, sync: false, minLength: 8192, periodicFlush: 100, maxLength: BACKLOG_BYTES }),
  );
}
