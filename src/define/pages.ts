export interface PageOptions {
  /** How many items a page holds. Default 50, at most 1,000. A page also ends once it holds 8 MiB. */
  limit?: number | undefined;
  /** Where to continue: the `next` of the previous page. */
  cursor?: string | undefined;
}

/** One page of a list, newest first. `next` is the cursor of the following page, if there is one. */
export interface Page<Item> {
  items: Item[];
  next: string | undefined;
}
