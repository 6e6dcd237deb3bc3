export function commandPath(name: string): string {
  return `/v1/commands/${name}`;
}

/** Where a request is looked up. Clients resolve the segments `.` and `..` away, however they are encoded. */
export function requestPath(requestId: string): string {
  const isDotSegment = requestId === '.' || requestId === '..';
  return `/v1/requests${isDotSegment ? '?request_id=' : '/'}${encodeURIComponent(requestId)}`;
}
