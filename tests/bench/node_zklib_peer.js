// Prints the CPU seconds of one getAttendances(), and its count: `node THIS PACKAGE PORT`.
const ZKLib = require(process.argv[2]);

(async () => {
  const machine = new ZKLib("127.0.0.1", Number(process.argv[3]), 10000, 0);
  await machine.createSocket();
  const began = process.cpuUsage();
  const { data } = await machine.getAttendances();
  const { user, system } = process.cpuUsage(began);
  console.log((user + system) / 1e6, data.length);
  process.exit();
})();
