export default {
  /** @param {Request} request */
  fetch: async (request) => Response.json({ url: new URL(request.url), body: await request.text() }),
};
