// Marks of direction and other invisible characters come along when text is copied from a chat or a page.
const INVISIBLE = /\p{Cf}/gu;
const ENDS = /^[\s\p{Cc}]+|[\s\p{Cc}]+$/gu;
const FIELD_NAME = /^["']?request_?id["']?\s*[:=]\s*/i;
const WRAPPING = /^["'`‘’“”„«»]+|["'`‘’“”„«»]*[,;]?$/gu;

/** The text without what is invisible, and without space at its ends. */
export function tidied(pasted: string): string {
  return pasted.replace(INVISIBLE, '').replace(ENDS, '');
}

/** What pasted text may stand for, from the text as it is to the barest. An id may itself hold spaces and quotes. */
export function idsIn(pasted: string): string[] {
  const tidy = tidied(pasted);
  const bare = tidied(tidy.replace(FIELD_NAME, '').replace(WRAPPING, ''));
  return [...new Set([pasted, pasted.replace(ENDS, ''), tidy, bare])].filter((id) => id && !/\p{Cc}/u.test(id));
}
