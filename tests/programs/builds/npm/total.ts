import { readFileSync } from "fs";

export function total(path: string): number {
  return readFileSync(path, "utf8").split(" ").reduce((sum, word) => sum + Number(word), 0);
}
