import { priceOf } from "@shop/prices";
import Fastify from "fastify";
import { whereAmI } from "@/lib/where";

const fastify = Fastify();
fastify.get("/", async () => `${priceOf("tea")} ${whereAmI()}`);
await fastify.listen({ port: 3000 });
