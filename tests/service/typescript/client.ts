// Calls the service as an application would, with no casts. schema.ts is generated from /openapi.json.
import createClient from "openapi-fetch";
import type { components, paths } from "./schema.js";

type Schemas = components["schemas"];

function ok<Data>({ data, error }: { data?: Data; error?: Schemas["Problem"] }): Data {
  if (data === undefined) throw new Error(error?.detail);
  return data;
}

const ids = (list: Schemas["Items"]): string[] => list.items.map((item) => item.restaurant_id);

export async function call(baseUrl: string, key: string, photo: Blob) {
  const api = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${key}` } });
  const user_id = "typescript/ana";
  const path = { restaurant_id: "typescript" };
  const bytes = { body: photo, bodySerializer: () => photo, headers: { "Content-Type": photo.type } };

  ok(await api.PUT("/v1/restaurants/{restaurant_id}", { params: { path }, body: { name: "Tipado" } }));
  const place = { latitude: -33.5, longitude: 151.5 };
  const patched = ok(await api.PATCH("/v1/restaurants/{restaurant_id}", { params: { path }, body: place }));
  const fatigue: boolean = ok(await api.GET("/v1/settings")).fatigue; // which is in every such reply

  ok(await api.POST("/v1/feedback", { body: { events: [{ user_id, restaurant_id: "r1", rating: 5 }] } }));
  const stranger = ok(await api.POST("/v1/recommendations", { body: {} }));
  const first = ok(await api.POST("/v1/recommendations", { body: { user_id, limit: 3 } }));
  const second = ok(await api.POST("/v1/recommendations", { body: { user_id, limit: 3, cursor: first.next } }));
  const scores = ok(await api.POST("/v1/scores", { body: { user_id, restaurant_ids: ["r2", "r3"] } }));

  const rule = { params: { path: { name: "typescript" } } };
  ok(await api.PUT("/v1/rules/{name}", { ...rule, body: { action: "pin", restaurant_ids: ["r7"], position: 1 } }));
  const pinned = ok(await api.POST("/v1/recommendations", { body: { user_id } })).items[0];
  const action = ok(await api.GET("/v1/rules/{name}", rule)).action;
  ok(await api.DELETE("/v1/rules/{name}", rule));

  const query = { q: "tipado", near: "-33.5,151.5,2", among: ["typescript", "r1"] };
  const byWords = ok(await api.GET("/v1/search", { params: { query } }));
  const { photo_id } = ok(await api.POST("/v1/restaurants/{restaurant_id}/photos", { params: { path }, ...bytes }));
  const byPhoto = ok(await api.POST("/v1/search", { params: { query: { limit: 1 } }, ...bytes }));
  const picture = { params: { path: { ...path, photo_id } } };
  const thumbnail = ok(
    await api.GET("/v1/restaurants/{restaurant_id}/photos/{photo_id}", { ...picture, parseAs: "blob" }),
  );
  ok(await api.DELETE("/v1/restaurants/{restaurant_id}", { params: { path } }));

  // @ts-expect-error: what is required still is.
  const refused = await api.POST("/v1/scores", { body: { user_id } });
  // @ts-expect-error: a reply leaves this out unless it is true.
  const stale: boolean = first.stale;

  return {
    name: patched.name,
    fatigue,
    stranger: [stranger.personalized, stranger.items.length],
    pages: [first.personalized, new Set([...ids(first), ...ids(second)]).size],
    scored: scores.items.map((item) => item.restaurant_id),
    rule: [action, pinned.restaurant_id, pinned.promoted],
    found: [ids(byWords), ids(byPhoto)],
    thumbnail: thumbnail.type,
    refused: refused.error?.status,
    stale: typeof stale,
  };
}
