import * as kit from 'onceward/testing';

export const startKit = kit.startKit;
export declare const scenario: kit.Scenario;
