// Lists a machine's users with zkteco-js, and then adds one, deletes one and clears the log.
const [library, port] = process.argv.slice(2);
const Zkteco = require(library);

(async () => {
  const machine = new Zkteco("127.0.0.1", Number(port), 10000, 0);
  await machine.createSocket();
  const users = (await machine.getUsers()).data;
  await machine.setUser(200, "A200", "From Node", "0042", 14, 777);
  await machine.deleteUser(users.find((user) => user.userId === "2").uid);
  await machine.clearAttendanceLog();
  await machine.disconnect();
  // The library leaves a timer running.
  process.stdout.write(`${JSON.stringify(users)}\n`, () => process.exit());
})();
