// Grows until the sampler runs, and says at the end of its input whether it still does.
function isSampled() {
  const addon = { exports: {} };
  process.dlopen(addon, process.argv[2]);
  return addon.exports;
}

const kept = [];
const growing = setInterval(() => {
  for (let i = 0; i < 1000; i++) kept.push(new Array(100).fill(i));
  if (!isSampled() && kept.length < 200_000) return;
  clearInterval(growing);
  console.log(isSampled());
}, 100);
setInterval(() => {}, 100).unref();
process.stdin.resume().on('end', () => console.log(isSampled()));
