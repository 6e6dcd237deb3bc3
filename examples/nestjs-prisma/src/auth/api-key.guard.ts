import {
  type CanActivate,
  createParamDecorator,
  type ExecutionContext,
  Injectable,
  UnauthorizedException,
} from '@nestjs/common';
import type { Request } from 'express';
import { TenantsService } from './tenants.service.js';

export type SignedIn = Request & { tenantId: string };

export const TenantId = createParamDecorator(
  (_: unknown, context: ExecutionContext) => context.switchToHttp().getRequest<SignedIn>().tenantId,
);

@Injectable()
export class ApiKeyGuard implements CanActivate {
  constructor(private readonly tenants: TenantsService) {}

  async canActivate(context: ExecutionContext): Promise<boolean> {
    const request = context.switchToHttp().getRequest<SignedIn>();
    const key = /^Bearer (.+)$/.exec(request.headers.authorization ?? '')?.[1];
    const tenant = key && (await this.tenants.findByKey(key));
    if (!tenant) throw new UnauthorizedException();
    request.tenantId = tenant.id;
    return true;
  }
}
