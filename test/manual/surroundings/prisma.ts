export declare const PrismaClient: new (options: object) => { account: { create(args: object): Promise<unknown> } };
export declare const prisma: InstanceType<typeof PrismaClient>;
