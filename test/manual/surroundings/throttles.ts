export declare function sendToProvider(call: { request: { cents: number } }): Promise<string>;
