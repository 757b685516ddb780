const fs = require("fs");
const os = require("os");
const { total } = require("./dist/total");

test("adds the numbers in a file", async () => {
  const path = `${await fs.promises.mkdtemp(`${os.tmpdir()}/total`)}/numbers`;
  await fs.promises.writeFile(path, "1 2 39");
  expect(total(path)).toBe(42);
});
