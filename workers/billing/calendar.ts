/** Billing days begin and end in this time zone, for every tenant. */
export const TIME_ZONE = 'Europe/Berlin';

const format = new Intl.DateTimeFormat('en', {
  timeZone: TIME_ZONE,
  year: 'numeric',
  month: '2-digit',
  day: '2-digit',
});

/** The billing day that a moment lies in, as YYYY-MM-DD. */
export function dayOf(moment: Date): string {
  const { year, month, day } = Object.fromEntries(format.formatToParts(moment).map(({ type, value }) => [type, value]));
  return `${year}-${month}-${day}`;
}
