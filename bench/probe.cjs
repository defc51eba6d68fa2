// Preloaded into a measured process, to report on descriptor 3 what the process used.
const { existsSync, readFileSync, writeSync } = require('node:fs');

process.on('exit', () => {
  const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
  // On Linux, maxRSS starts at the size of the parent.
  const status = existsSync('/proc/self/status') ? readFileSync('/proc/self/status', 'latin1') : '';
  const kibibytes = Number(/VmHWM:\s*(\d+)/.exec(status)?.[1] ?? maxRSS);
  writeSync(3, JSON.stringify({ cpu: (userCPUTime + systemCPUTime) / 1e6, memory: kibibytes * 1024 }));
});
