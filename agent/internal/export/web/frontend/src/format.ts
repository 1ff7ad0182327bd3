// Figures as text. NaN stands for a figure that the profile's source cannot tell.

export const NOT_KNOWN = "not known";

export const known = (value: number): boolean => !Number.isNaN(value);

const orNotKnown =
  (format: (value: number) => string) =>
  (value: number): string =>
    known(value) ? format(value) : NOT_KNOWN;

export const bytes = orNotKnown((value) => {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.max(0, Math.min(units.length - 1, Math.floor(Math.log2(value) / 10)));
  return `${(value / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${units[power]}`;
});

export const rate = orNotKnown((value) => `${bytes(value)}/s`);

const grouped = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
export const count = orNotKnown(grouped.format);

export const score = orNotKnown((value) => value.toFixed(2));

export const percent = orNotKnown((share) => (share > 0 && share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`));

const TIME_UNITS: [name: string, nanoseconds: number][] = [
  ["d", 86400e9],
  ["h", 3600e9],
  ["m", 60e9],
  ["s", 1e9],
  ["ms", 1e6],
  ["µs", 1e3],
];

export function timeUnit(nanoseconds: number): [name: string, nanoseconds: number] {
  return TIME_UNITS.find(([, size]) => nanoseconds >= (size > 1e9 ? 2 * size : size)) ?? ["ns", 1];
}

// As the commands write them: 250ms, 1.5s, 2m20s.
export const duration = orNotKnown((nanoseconds) => {
  if (nanoseconds === 0) return "0s";
  const whole = Math.round(nanoseconds / 1e9) * 1e9;
  const at = TIME_UNITS.findIndex(([, size]) => size > 1e9 && whole >= size);
  const [first, second] = [TIME_UNITS[at], TIME_UNITS[at + 1]];
  if (first && second) {
    const rest = Math.floor((whole % first[1]) / second[1]);
    return `${Math.floor(whole / first[1])}${first[0]}${rest > 0 ? `${rest}${second[0]}` : ""}`;
  }
  const [name, size] = timeUnit(nanoseconds);
  return `${Number((nanoseconds / size).toPrecision(3))}${name}`;
});

export function plural(amount: number, noun: string): string {
  return `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}
