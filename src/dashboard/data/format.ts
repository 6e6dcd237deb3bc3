const UNITS = [
  [86_400_000, 'd'],
  [3_600_000, 'h'],
  [60_000, 'min'],
  [1000, 's'],
] as const;

export function number(value: number): string {
  return value.toLocaleString('en', { maximumFractionDigits: value < 10 ? 2 : 0 });
}

export function about(count: number, estimated: boolean): string {
  return `${estimated && count > 0 ? 'about ' : ''}${number(count)}`;
}

export function counted(count: number, one: string, many = `${one}s`): string {
  return `${number(count)} ${count === 1 ? one : many}`;
}

/** A span in its two largest units, so that 47 hours do not read as a day. */
export function duration(ms: number): string {
  const place = UNITS.findIndex(([size]) => ms >= size);
  const [[size, unit] = [1, 'ms'], lesser] = place === -1 ? [] : UNITS.slice(place);
  const rest = lesser ? Math.floor((ms % size) / lesser[0]) : 0;
  return `${Math.max(0, Math.floor(ms / size))} ${unit}${rest > 0 ? ` ${rest} ${lesser?.[1]}` : ''}`;
}

export function between(from: string, to: string): string {
  return duration(Date.parse(to) - Date.parse(from));
}

export function relative(at: string): string {
  const ms = Date.parse(at) - Date.now();
  if (Math.abs(ms) < 1000) return 'just now';
  return ms > 0 ? `in ${duration(ms)}` : `${duration(-ms)} ago`;
}

export function timeOfDay(at: string): string {
  return new Date(at).toLocaleTimeString(undefined, { hour: '2-digit', minute: '2-digit', hourCycle: 'h23' });
}

export function dateAndTime(at: string): string {
  return new Date(at).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium', hourCycle: 'h23' });
}

/** A time as a field of the type `datetime-local` shows it. */
export function localTime(at: string | undefined): string {
  const date = new Date(at ?? '');
  if (Number.isNaN(Number(date))) return '';
  return new Date(Number(date) - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}
