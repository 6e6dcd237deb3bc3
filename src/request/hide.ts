export const HIDDEN = '[hidden]';

// A shorter value is too likely to stand in other text by chance.
const LEAST_TEXT = 4;
const LEAST_DIGITS = 6;
const MOST_SECRETS = 1000;

/** Copies a JSON value, and replaces the fields of these names, at any depth, with `HIDDEN`. */
export function hideFields(value: unknown, names: readonly string[]): unknown {
  if (names.length === 0 || value === undefined) return value;
  return JSON.parse(JSON.stringify(value, (key, member) => (names.includes(key) ? HIDDEN : member)));
}

/** Hides fields by their names, and the values of those fields wherever else they stand. */
export class Mask {
  /** Whether a hidden field has been met, of any length. */
  hasSecrets = false;
  private readonly secrets = new Set<string>();

  /** With `hidesAll`, it is not known what must be hidden, so every value is. */
  constructor(
    readonly names: readonly string[],
    public hidesAll = false,
  ) {}

  /** Notes what the hidden fields of a JSON value hold. With `isHidden`, all of it counts. */
  learn(value: unknown, isHidden = false): this {
    if (this.names.length === 0) return this;
    const unread: [unknown, boolean][] = [[value, isHidden]];
    for (let next = unread.pop(); next; next = unread.pop()) {
      const [member, hidden] = next;
      this.hasSecrets ||= hidden;
      if (typeof member === 'object' && member !== null) {
        for (const [key, inner] of Object.entries(member)) unread.push([inner, hidden || this.names.includes(key)]);
      } else if (hidden && (typeof member === 'string' || typeof member === 'number')) {
        if (String(member).length >= LEAST_TEXT) this.secrets.add(String(member));
      }
    }
    this.hidesAll ||= this.secrets.size > MOST_SECRETS;
    return this;
  }

  text(text: string): string {
    if (this.hidesAll) return HIDDEN;
    const found = [...this.secrets].filter((secret) => text.includes(secret)).sort((a, b) => b.length - a.length);
    // What has been put in is not searched again, since a secret may be a part of the word "hidden".
    const split = (parts: string[], secret: string): string[] => parts.flatMap((part) => part.split(secret));
    return found.reduce(split, [text]).join(HIDDEN);
  }

  value(value: unknown): unknown {
    if (value === undefined || value === null) return value;
    if (this.hidesAll) return HIDDEN;
    return this.names.length === 0 ? value : this.copy(value);
  }

  private copy(value: unknown): unknown {
    if (typeof value === 'string') return this.text(value);
    if (typeof value === 'number')
      return String(value).length >= LEAST_DIGITS && this.secrets.has(String(value)) ? HIDDEN : value;
    if (typeof value !== 'object' || value === null) return value;
    if (Array.isArray(value)) return value.map((member) => this.copy(member));
    return Object.fromEntries(
      Object.entries(value).map(([key, member]) => [
        this.text(key),
        this.names.includes(key) ? HIDDEN : this.copy(member),
      ]),
    );
  }
}
