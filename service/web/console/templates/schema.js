SwaggerUIBundle({ url: "/schema/openapi.json", dom_id: "#api", showExtensions: true, validatorUrl: null });
