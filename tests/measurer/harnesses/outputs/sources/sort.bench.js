import { bench, describe } from "vitest";
const short = { time: 5, iterations: 5, warmupTime: 1 };
bench("top", () => { Math.sqrt(Math.random()); }, short);
describe("sort", () => {
  console.log('said {"files": 1}');
  bench("small", () => { [3, 1, 2].sort(); }, short);
  bench("small", () => { [3, 1, 2, 5, 4].sort(); }, short);
  bench.skip("skipped", () => {}, short);
  bench.todo("later");
  describe("deep", () => { bench("one", () => { JSON.stringify({ a: 1 }); }, short); });
});
describe("broken", () => {
  bench("throws", () => { throw new Error("boom"); }, short);
  bench("fine", () => { [1].join(); }, short);
});
