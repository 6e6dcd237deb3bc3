// Loaded ahead of the product. At SIGUSR2 the wall clock jumps to the offset in this process's file.
import { readFileSync } from 'node:fs';

let offsetMs = 0;
process.on('SIGUSR2', () => {
  offsetMs = Number(readFileSync(`clock-${process.pid}`, 'utf8'));
});

const trueNow = Date.now;
Date.now = () => trueNow() + offsetMs;
globalThis.Date = new Proxy(Date, {
  construct: (target, args, made) => Reflect.construct(target, args.length > 0 ? args : [Date.now()], made),
});
