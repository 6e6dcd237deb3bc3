export declare const Account: new () => { id: string; balance: number };
