// Runs the functions of one file of helpers/ for the trial that forked it, and ends with that trial.
process.on('disconnect', () => process.exit(0));
const loading = import(`../helpers/${process.argv[2]}.ts`);
process.on('message', async ([name, args]: [string, unknown[]]) => {
  process.send?.({ value: await (await loading)[name](...args) });
});
