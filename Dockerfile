FROM node:24-slim AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build
# The example app needs zod and drizzle-orm, which the library leaves to its users.
RUN npm pkg set dependencies.zod="$(node -p "require('./package.json').devDependencies.zod")" \
      dependencies.drizzle-orm="$(node -p "require('./package.json').devDependencies['drizzle-orm']")" \
 && npm pkg delete devDependencies \
 && npm prune --ignore-scripts

FROM node:24-slim
ENV NODE_ENV=production
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY --from=build /app/workers workers
USER node
# No shell or npm in between, so SIGTERM reaches the worker and it drains.
# Left alone, Node 24 takes some 100 MB more for young objects, and is no faster for it.
ENTRYPOINT ["node", "--max-semi-space-size=16", "dist/esm/cli/main.js"]
CMD ["work", "workers/orders/app.ts"]
