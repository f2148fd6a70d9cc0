import { serve } from "@hono/node-server";
import { Hono } from "hono";

const app = new Hono().get("/", (c) => c.text("hono-ts"));

serve({ fetch: app.fetch, port: 3000 }, (info) => console.log(`Listening on ${info.port}`));
