-- Code generated from the plugin's declaration in Go by `make docs`. DO NOT EDIT.
-- luacheck: no max line length

local null = ngx.null

local config = { entity_checks = {
  { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 1, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 1 } } },
  { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 2, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 2 } } },
  { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 3, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 3 } } },
  { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 4, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 4 } } },
  { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 5, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 5 } } },
  { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 6, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 6 } } },
  { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 7, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 7 } } },
  { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 8, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 8 } } },
  { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 1, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 1 } } },
  { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 2, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 2 } } },
  { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 3, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 3 } } },
  { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 4, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 4 } } },
  { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 5, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 5 } } },
  { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 6, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 6 } } },
  { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 7, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 7 } } },
  { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 8, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 8 } } },
  { conditional = { if_field = "burst_size", if_match = { required = true }, then_err = "burst_size needs window_type token_bucket or leaky_bucket", then_field = "window_type", then_match = { ne = null, one_of = { "token_bucket", "leaky_bucket" } } } },
  { conditional = { if_field = "window_type", if_match = { one_of = { "sliding_log" }, required = true }, then_err = "with window_type sliding_log a limit is at most 10000: use sliding or token_bucket above that", then_field = "limit", then_match = { elements = { between = { 0, 10000 }, type = "integer" } } } },
  { conditional = { if_field = "period", if_match = { required = true }, then_err = "period takes the place of window_size: remove one of them", then_field = "window_size", then_match = { eq = null } } },
  { conditional = { if_field = "period", if_match = { required = true }, then_err = "with period, limit has one entry: add a rule for each other window", then_field = "limit", then_match = { elements = { type = "number" }, len_eq = 1 } } },
  { conditional = { if_field = "period", if_match = { required = true }, then_err = "period counts in fixed windows: remove window_type", then_field = "window_type", then_match = { one_of = { "sliding", "fixed" } } } },
  { conditional = { if_field = "overage", if_match = { ne = 0, required = true }, then_err = "overage needs a period, or window_type fixed or sliding", then_field = "window_type", then_match = { one_of = { "sliding", "fixed" } } } },
  { conditional = { if_field = "identifier", if_match = { one_of = { "header" }, required = true }, then_err = "identifier header needs the field header_name", then_field = "header_name", then_match = { ne = null } } },
  { conditional = { if_field = "limit_by", if_match = { one_of = { "header" }, required = true }, then_err = "limit_by header needs the field header_name", then_field = "header_name", then_match = { ne = null } } },
  { conditional = { if_field = "compound_identifier", if_match = { contains = "header", required = true }, then_err = "compound_identifier header needs the field header_name", then_field = "header_name", then_match = { ne = null } } },
  { conditional = { if_field = "identifier", if_match = { one_of = { "path" }, required = true }, then_err = "identifier path needs the field path", then_field = "path", then_match = { ne = null } } },
  { conditional = { if_field = "limit_by", if_match = { one_of = { "path" }, required = true }, then_err = "limit_by path needs the field path", then_field = "path", then_match = { ne = null } } },
  { conditional = { if_field = "compound_identifier", if_match = { contains = "path", required = true }, then_err = "compound_identifier path needs the field path", then_field = "path", then_match = { ne = null } } },
  { conditional = { if_field = "identifier", if_match = { one_of = { "tag" }, required = true }, then_err = "identifier tag needs the field tag_prefix", then_field = "tag_prefix", then_match = { ne = null } } },
  { conditional = { if_field = "limit_by", if_match = { one_of = { "tag" }, required = true }, then_err = "limit_by tag needs the field tag_prefix", then_field = "tag_prefix", then_match = { ne = null } } },
  { conditional = { if_field = "compound_identifier", if_match = { contains = "tag", required = true }, then_err = "compound_identifier tag needs the field tag_prefix", then_field = "tag_prefix", then_match = { ne = null } } },
  { conditional = { if_field = "identifier", if_match = { one_of = { "query" }, required = true }, then_err = "identifier query needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
  { conditional = { if_field = "limit_by", if_match = { one_of = { "query" }, required = true }, then_err = "limit_by query needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
  { conditional = { if_field = "compound_identifier", if_match = { contains = "query", required = true }, then_err = "compound_identifier query needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
  { conditional = { if_field = "identifier", if_match = { one_of = { "cookie" }, required = true }, then_err = "identifier cookie needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
  { conditional = { if_field = "limit_by", if_match = { one_of = { "cookie" }, required = true }, then_err = "limit_by cookie needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
  { conditional = { if_field = "compound_identifier", if_match = { contains = "cookie", required = true }, then_err = "compound_identifier cookie needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
  { conditional = { if_field = "identifier", if_match = { one_of = { "uri_capture" }, required = true }, then_err = "identifier uri_capture needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
  { conditional = { if_field = "limit_by", if_match = { one_of = { "uri_capture" }, required = true }, then_err = "limit_by uri_capture needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
  { conditional = { if_field = "compound_identifier", if_match = { contains = "uri_capture", required = true }, then_err = "compound_identifier uri_capture needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
  { conditional = { if_field = "identifier", if_match = { one_of = { "body" }, required = true }, then_err = "identifier body needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
  { conditional = { if_field = "limit_by", if_match = { one_of = { "body" }, required = true }, then_err = "limit_by body needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
  { conditional = { if_field = "compound_identifier", if_match = { contains = "body", required = true }, then_err = "compound_identifier body needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
  { conditional = { if_field = "verify_header", if_match = { eq = true, required = true }, then_err = "verify_header needs header_name, and header as the identifier", then_field = "header_name", then_match = { ne = null } } },
  { conditional = { if_field = "period", if_match = { eq = null }, then_err = "limit needs window_size, or a period such as month", then_field = "window_size", then_match = { ne = null } } },
  { conditional = { if_field = "sync_rate", if_match = { gt = -1, ne = 0, required = true }, then_err = "sync_rate must be -1 or 0 (synchronous), or from 0.02 to 3600 seconds (batched)", then_field = "sync_rate", then_match = { between = { 0.02, 3600 } } } },
  { conditional = { if_field = "enforce_consumer_groups", if_match = { eq = true, required = true }, then_err = "enforce_consumer_groups needs group_limits: add {group, limit, window_size} there for each group, and tag its consumers group:NAME", then_field = "group_limits", then_match = { len_max = 256, len_min = 1, ne = null } } },
}, fields = {
  { limit = { description = "How many requests each window allows. With 0, only grants and `overage` are served.", elements = { between = { 0, 1000000000000 }, type = "integer" }, len_max = 8, len_min = 1, required = true, type = "array" } },
  { window_size = { description = "The length of each window in seconds, no two the same. A window of 3600 starts on the hour, in UTC.", elements = { between = { 1, 31536000 }, type = "integer" }, len_max = 8, len_min = 1, type = "array" } },
  { window_type = { default = "sliding", description = "The algorithm. `fixed` starts each window from zero, and `sliding` also counts part of the previous one. `sliding_log` is exact, for limits up to 10000. `token_bucket` refills at an even rate, and `leaky_bucket` delays requests to that rate.", one_of = { "sliding", "fixed", "sliding_log", "token_bucket", "leaky_bucket" }, type = "string" } },
  { burst_size = { description = "One number for each window. For `token_bucket`, it is how many requests may come at once; 0 or unset means the limit. For `leaky_bucket`, it is how many requests may wait; by default none may.", elements = { between = { 0, 1000000000000 }, type = "integer" }, len_max = 8, len_min = 1, type = "array" } },
  { calendar = { default = false, description = "Makes `fixed` windows of 86400, 604800, 2592000 and 31536000 seconds count as `period` does. It is for a limit with several windows.", type = "boolean" } },
  { period = { description = "Counts in calendar periods, in place of `window_size`. They turn at midnight in `timezone`, and a week starts on Monday.", one_of = { "day", "week", "month", "year" }, type = "string" } },
  { overage = { between = { -1, 1000000000000 }, description = "How many more are served and counted past the limit of the longest window. -1 means any number.", type = "integer" } },
  { identifier = { default = "consumer", description = "Whose requests count together. `consumer-group` is the consumer's entry in `group_limits`, or else its first `group:` tag alphabetically.", one_of = { "consumer", "credential", "ip", "service", "route", "header", "path", "consumer-group", "jwt_claim", "global", "tag", "query", "cookie", "uri_capture", "body" }, type = "string" } },
  { limit_by = { description = "Another name for `identifier`. If both are set, `limit_by` is used.", one_of = { "consumer", "credential", "ip", "service", "route", "header", "path", "consumer-group", "jwt_claim", "global", "tag", "query", "cookie", "uri_capture", "body" }, type = "string" } },
  { compound_identifier = { description = "Gives each combination of these identifiers its own counter: `[consumer, route]` limits each consumer on each route. It replaces `identifier` and `limit_by`.", elements = { one_of = { "consumer", "credential", "ip", "service", "route", "header", "path", "consumer-group", "jwt_claim", "global", "tag", "query", "cookie", "uri_capture", "body" }, type = "string" }, len_max = 9, len_min = 0, type = "array" } },
  { counter_key = { default = "consumer.id", description = "The attribute that names a consumer's counters.", one_of = { "consumer.id", "consumer.username", "consumer.custom_id" }, type = "string" } },
  { verify_header = { default = false, description = "Accepts the header `header_name` only if its value is the authenticated consumer's `custom_id`, or the consumer has the tag `id:VALUE`. Any other value gets 403, and so does a missing or repeated header.", type = "boolean" } },
  { header_name = { description = "The header that the identifier `header` reads.", len_max = 256, len_min = 1, match_any = { err = "must be a header name", patterns = { "^[A-Za-z0-9%%!#$&'*+.^_`|~-]+$" } }, type = "string" } },
  { path = { description = "The path whose requests the identifier `path` counts together.", len_max = 2048, len_min = 1, match_any = { err = "must be a path that starts with /", patterns = { "^/" } }, match_none = {
    { err = "must be a path with no query, //, /./ or /../", pattern = "[?#]" },
    { err = "must be a path with no query, //, /./ or /../", pattern = "//" },
    { err = "must be a path with no query, //, /./ or /../", pattern = "/[.][.]?/" },
  }, type = "string" } },
  { jwt_claims = { default = { "sub" }, description = "The claims that the identifier `jwt_claim` reads from the token that Kong's jwt plugin verified. Dots reach a nested claim, as in `org.id`.", elements = { len_max = 256, len_min = 1, type = "string" }, len_max = 8, len_min = 1, type = "array" } },
  { tag_prefix = { description = "The start of the consumer tag that the identifier `tag` reads. With `org:`, all consumers tagged `org:acme` count together.", len_max = 256, len_min = 1, match_none = {
    { err = "must be the start of a tag, with no comma or slash", pattern = "[,/]" },
  }, type = "string" } },
  { parameter = { description = "The query parameter, cookie, capture of the route's path, or JSON or form field that the identifier `query`, `cookie`, `uri_capture` or `body` reads. Dots reach a nested field, as in `user.email`.", len_max = 256, len_min = 1, type = "string" } },
  { methods = { description = "The limit applies to these methods, in upper or lower case. `GET` covers `HEAD`.", elements = { len_max = 32, len_min = 1, match_any = { err = "must be an HTTP method", patterns = { "^[A-Za-z_-]+$" } }, type = "string" }, len_max = 32, len_min = 0, type = "array" } },
  { path_prefix = { description = "The limit applies to paths that start with this text, in any case and however they are escaped.", len_max = 2048, len_min = 1, match_any = { err = "must be a path that starts with /", patterns = { "^/" } }, match_none = {
    { err = "must be a path with no query, //, /./ or /../", pattern = "[?#]" },
    { err = "must be a path with no query, //, /./ or /../", pattern = "//" },
    { err = "must be a path with no query, //, /./ or /../", pattern = "/[.][.]?/" },
  }, type = "string" } },
  { routes = { description = "The limit applies to the routes with these names or ids.", elements = { len_max = 256, len_min = 1, type = "string" }, len_max = 256, len_min = 0, type = "array" } },
  { services = { description = "The limit applies to the services with these names or ids.", elements = { len_max = 256, len_min = 1, type = "string" }, len_max = 256, len_min = 0, type = "array" } },
  { groups = { description = "The limit applies to consumers tagged `group:NAME` with one of these names.", elements = { len_max = 256, len_min = 1, match_none = {
    { err = "must be a group's name, without group: before it and with no comma or slash", pattern = "^group:" },
    { err = "must be a group's name, without group: before it and with no comma or slash", pattern = "[,/]" },
  }, type = "string" }, len_max = 256, len_min = 0, type = "array" } },
  { headers = { description = "The limit applies to requests that have each of these headers with one of its values, in any case, as in `{X-Mode: [bulk, export]}`. An empty list stands for any value.", keys = { len_max = 256, len_min = 1, match_any = { err = "must be a header name", patterns = { "^[A-Za-z0-9%%!#$&'*+.^_`|~-]+$" } }, type = "string" }, len_max = 8, len_min = 0, type = "map", values = { elements = { len_max = 256, len_min = 1, match_none = {
    { err = "must be a value with no comma", pattern = "[,]" },
  }, type = "string" }, len_max = 64, len_min = 0, type = "array" } } },
  { custom_key = { description = "Counts all requests under this one name, in place of `identifier`. Beside `expressions.custom_key`, it is for the requests that get no key from the expression.", len_max = 256, len_min = 1, type = "string" } },
  { group_limits = { description = "Other numbers for the consumers in a group. A consumer gets the first entry that it matches. An entry takes from its limit the windows and `overage` that it leaves out.", elements = { entity_checks = {
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 1, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 1 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 2, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 2 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 3, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 3 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 4, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 4 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 5, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 5 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 6, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 6 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 7, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 7 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 8, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 8 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 1, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 1 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 2, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 2 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 3, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 3 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 4, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 4 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 5, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 5 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 6, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 6 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 7, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 7 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 8, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 8 } } },
    { conditional = { if_field = "burst_size", if_match = { required = true }, then_err = "burst_size needs window_type token_bucket or leaky_bucket", then_field = "window_type", then_match = { one_of = { "token_bucket", "leaky_bucket" } } } },
    { conditional = { if_field = "window_type", if_match = { one_of = { "sliding_log" }, required = true }, then_err = "with window_type sliding_log a limit is at most 10000: use sliding or token_bucket above that", then_field = "limit", then_match = { elements = { between = { 0, 10000 }, type = "integer" } } } },
    { conditional = { if_field = "period", if_match = { required = true }, then_err = "period takes the place of window_size: remove one of them", then_field = "window_size", then_match = { eq = null } } },
    { conditional = { if_field = "period", if_match = { required = true }, then_err = "with period, limit has one entry: add a rule for each other window", then_field = "limit", then_match = { elements = { type = "number" }, len_eq = 1 } } },
    { conditional = { if_field = "period", if_match = { required = true }, then_err = "period counts in fixed windows: remove window_type", then_field = "window_type", then_match = { one_of = { "sliding", "fixed" } } } },
    { conditional = { if_field = "overage", if_match = { ne = 0, required = true }, then_err = "overage needs a period, or window_type fixed or sliding", then_field = "window_type", then_match = { one_of = { "sliding", "fixed" } } } },
  }, fields = {
    { group = { description = "The group's name. A consumer tagged `group:NAME` is in it.", len_max = 256, len_min = 1, match_none = {
      { err = "must be a group's name, without group: before it and with no comma or slash", pattern = "^group:" },
      { err = "must be a group's name, without group: before it and with no comma or slash", pattern = "[,/]" },
    }, required = true, type = "string" } },
    { tags = { description = "A consumer with one of these tags, such as `org:acme`, is in the group too, wherever this config names the group.", elements = { len_max = 256, len_min = 1, match_none = {
      { err = "must be a tag, with no comma or slash", pattern = "[,/]" },
    }, type = "string" }, len_max = 1024, len_min = 0, type = "array" } },
    { limit = { description = "How many requests each window allows. With 0, only grants and `overage` are served.", elements = { between = { 0, 1000000000000 }, type = "integer" }, len_max = 8, len_min = 1, required = true, type = "array" } },
    { window_size = { description = "The length of each window in seconds, no two the same. A window of 3600 starts on the hour, in UTC.", elements = { between = { 1, 31536000 }, type = "integer" }, len_max = 8, len_min = 1, type = "array" } },
    { window_type = { description = "The algorithm for this group. The limit's `calendar` applies to it too.", one_of = { "sliding", "fixed", "sliding_log", "token_bucket", "leaky_bucket" }, type = "string" } },
    { burst_size = { description = "One number for each window. For `token_bucket`, it is how many requests may come at once; 0 or unset means the limit. For `leaky_bucket`, it is how many requests may wait; by default none may.", elements = { between = { 0, 1000000000000 }, type = "integer" }, len_max = 8, len_min = 1, type = "array" } },
    { period = { description = "Counts in calendar periods, in place of `window_size`. They turn at midnight in `timezone`, and a week starts on Monday.", one_of = { "day", "week", "month", "year" }, type = "string" } },
    { overage = { between = { -1, 1000000000000 }, description = "How many more are served and counted past the limit of the longest window. -1 means any number.", type = "integer" } },
    { billing_day = { between = { 1, 31 }, description = "The day on which the group's months turn. In a shorter month it is the last day.", type = "integer" } },
    { timezone = { description = "The time zone at whose midnight the group's periods turn.", err = "must be an IANA time zone, such as Europe/Berlin or America/New_York", one_of = { "Africa/Abidjan", "Africa/Accra", "Africa/Addis_Ababa", "Africa/Algiers", "Africa/Asmara", "Africa/Asmera", "Africa/Bamako", "Africa/Bangui", "Africa/Banjul", "Africa/Bissau", "Africa/Blantyre", "Africa/Brazzaville", "Africa/Bujumbura", "Africa/Cairo", "Africa/Casablanca", "Africa/Ceuta", "Africa/Conakry", "Africa/Dakar", "Africa/Dar_es_Salaam", "Africa/Djibouti", "Africa/Douala", "Africa/El_Aaiun", "Africa/Freetown", "Africa/Gaborone", "Africa/Harare", "Africa/Johannesburg", "Africa/Juba", "Africa/Kampala", "Africa/Khartoum", "Africa/Kigali", "Africa/Kinshasa", "Africa/Lagos", "Africa/Libreville", "Africa/Lome", "Africa/Luanda", "Africa/Lubumbashi", "Africa/Lusaka", "Africa/Malabo", "Africa/Maputo", "Africa/Maseru", "Africa/Mbabane", "Africa/Mogadishu", "Africa/Monrovia", "Africa/Nairobi", "Africa/Ndjamena", "Africa/Niamey", "Africa/Nouakchott", "Africa/Ouagadougou", "Africa/Porto-Novo", "Africa/Sao_Tome", "Africa/Timbuktu", "Africa/Tripoli", "Africa/Tunis", "Africa/Windhoek", "America/Adak", "America/Anchorage", "America/Anguilla", "America/Antigua", "America/Araguaina", "America/Argentina/Buenos_Aires", "America/Argentina/Catamarca", "America/Argentina/ComodRivadavia", "America/Argentina/Cordoba", "America/Argentina/Jujuy", "America/Argentina/La_Rioja", "America/Argentina/Mendoza", "America/Argentina/Rio_Gallegos", "America/Argentina/Salta", "America/Argentina/San_Juan", "America/Argentina/San_Luis", "America/Argentina/Tucuman", "America/Argentina/Ushuaia", "America/Aruba", "America/Asuncion", "America/Atikokan", "America/Atka", "America/Bahia", "America/Bahia_Banderas", "America/Barbados", "America/Belem", "America/Belize", "America/Blanc-Sablon", "America/Boa_Vista", "America/Bogota", "America/Boise", "America/Buenos_Aires", "America/Cambridge_Bay", "America/Campo_Grande", "America/Cancun", "America/Caracas", "America/Catamarca", "America/Cayenne", "America/Cayman", "America/Chicago", "America/Chihuahua", "America/Ciudad_Juarez", "America/Coral_Harbour", "America/Cordoba", "America/Costa_Rica", "America/Coyhaique", "America/Creston", "America/Cuiaba", "America/Curacao", "America/Danmarkshavn", "America/Dawson", "America/Dawson_Creek", "America/Denver", "America/Detroit", "America/Dominica", "America/Edmonton", "America/Eirunepe", "America/El_Salvador", "America/Ensenada", "America/Fort_Nelson", "America/Fort_Wayne", "America/Fortaleza", "America/Glace_Bay", "America/Godthab", "America/Goose_Bay", "America/Grand_Turk", "America/Grenada", "America/Guadeloupe", "America/Guatemala", "America/Guayaquil", "America/Guyana", "America/Halifax", "America/Havana", "America/Hermosillo", "America/Indiana/Indianapolis", "America/Indiana/Knox", "America/Indiana/Marengo", "America/Indiana/Petersburg", "America/Indiana/Tell_City", "America/Indiana/Vevay", "America/Indiana/Vincennes", "America/Indiana/Winamac", "America/Indianapolis", "America/Inuvik", "America/Iqaluit", "America/Jamaica", "America/Jujuy", "America/Juneau", "America/Kentucky/Louisville", "America/Kentucky/Monticello", "America/Knox_IN", "America/Kralendijk", "America/La_Paz", "America/Lima", "America/Los_Angeles", "America/Louisville", "America/Lower_Princes", "America/Maceio", "America/Managua", "America/Manaus", "America/Marigot", "America/Martinique", "America/Matamoros", "America/Mazatlan", "America/Mendoza", "America/Menominee", "America/Merida", "America/Metlakatla", "America/Mexico_City", "America/Miquelon", "America/Moncton", "America/Monterrey", "America/Montevideo", "America/Montreal", "America/Montserrat", "America/Nassau", "America/New_York", "America/Nipigon", "America/Nome", "America/Noronha", "America/North_Dakota/Beulah", "America/North_Dakota/Center", "America/North_Dakota/New_Salem", "America/Nuuk", "America/Ojinaga", "America/Panama", "America/Pangnirtung", "America/Paramaribo", "America/Phoenix", "America/Port-au-Prince", "America/Port_of_Spain", "America/Porto_Acre", "America/Porto_Velho", "America/Puerto_Rico", "America/Punta_Arenas", "America/Rainy_River", "America/Rankin_Inlet", "America/Recife", "America/Regina", "America/Resolute", "America/Rio_Branco", "America/Rosario", "America/Santa_Isabel", "America/Santarem", "America/Santiago", "America/Santo_Domingo", "America/Sao_Paulo", "America/Scoresbysund", "America/Shiprock", "America/Sitka", "America/St_Barthelemy", "America/St_Johns", "America/St_Kitts", "America/St_Lucia", "America/St_Thomas", "America/St_Vincent", "America/Swift_Current", "America/Tegucigalpa", "America/Thule", "America/Thunder_Bay", "America/Tijuana", "America/Toronto", "America/Tortola", "America/Vancouver", "America/Virgin", "America/Whitehorse", "America/Winnipeg", "America/Yakutat", "America/Yellowknife", "Antarctica/Casey", "Antarctica/Davis", "Antarctica/DumontDUrville", "Antarctica/Macquarie", "Antarctica/Mawson", "Antarctica/McMurdo", "Antarctica/Palmer", "Antarctica/Rothera", "Antarctica/South_Pole", "Antarctica/Syowa", "Antarctica/Troll", "Antarctica/Vostok", "Arctic/Longyearbyen", "Asia/Aden", "Asia/Almaty", "Asia/Amman", "Asia/Anadyr", "Asia/Aqtau", "Asia/Aqtobe", "Asia/Ashgabat", "Asia/Ashkhabad", "Asia/Atyrau", "Asia/Baghdad", "Asia/Bahrain", "Asia/Baku", "Asia/Bangkok", "Asia/Barnaul", "Asia/Beirut", "Asia/Bishkek", "Asia/Brunei", "Asia/Calcutta", "Asia/Chita", "Asia/Choibalsan", "Asia/Chongqing", "Asia/Chungking", "Asia/Colombo", "Asia/Dacca", "Asia/Damascus", "Asia/Dhaka", "Asia/Dili", "Asia/Dubai", "Asia/Dushanbe", "Asia/Famagusta", "Asia/Gaza", "Asia/Harbin", "Asia/Hebron", "Asia/Ho_Chi_Minh", "Asia/Hong_Kong", "Asia/Hovd", "Asia/Irkutsk", "Asia/Istanbul", "Asia/Jakarta", "Asia/Jayapura", "Asia/Jerusalem", "Asia/Kabul", "Asia/Kamchatka", "Asia/Karachi", "Asia/Kashgar", "Asia/Kathmandu", "Asia/Katmandu", "Asia/Khandyga", "Asia/Kolkata", "Asia/Krasnoyarsk", "Asia/Kuala_Lumpur", "Asia/Kuching", "Asia/Kuwait", "Asia/Macao", "Asia/Macau", "Asia/Magadan", "Asia/Makassar", "Asia/Manila", "Asia/Muscat", "Asia/Nicosia", "Asia/Novokuznetsk", "Asia/Novosibirsk", "Asia/Omsk", "Asia/Oral", "Asia/Phnom_Penh", "Asia/Pontianak", "Asia/Pyongyang", "Asia/Qatar", "Asia/Qostanay", "Asia/Qyzylorda", "Asia/Rangoon", "Asia/Riyadh", "Asia/Saigon", "Asia/Sakhalin", "Asia/Samarkand", "Asia/Seoul", "Asia/Shanghai", "Asia/Singapore", "Asia/Srednekolymsk", "Asia/Taipei", "Asia/Tashkent", "Asia/Tbilisi", "Asia/Tehran", "Asia/Tel_Aviv", "Asia/Thimbu", "Asia/Thimphu", "Asia/Tokyo", "Asia/Tomsk", "Asia/Ujung_Pandang", "Asia/Ulaanbaatar", "Asia/Ulan_Bator", "Asia/Urumqi", "Asia/Ust-Nera", "Asia/Vientiane", "Asia/Vladivostok", "Asia/Yakutsk", "Asia/Yangon", "Asia/Yekaterinburg", "Asia/Yerevan", "Atlantic/Azores", "Atlantic/Bermuda", "Atlantic/Canary", "Atlantic/Cape_Verde", "Atlantic/Faeroe", "Atlantic/Faroe", "Atlantic/Jan_Mayen", "Atlantic/Madeira", "Atlantic/Reykjavik", "Atlantic/South_Georgia", "Atlantic/St_Helena", "Atlantic/Stanley", "Australia/ACT", "Australia/Adelaide", "Australia/Brisbane", "Australia/Broken_Hill", "Australia/Canberra", "Australia/Currie", "Australia/Darwin", "Australia/Eucla", "Australia/Hobart", "Australia/LHI", "Australia/Lindeman", "Australia/Lord_Howe", "Australia/Melbourne", "Australia/NSW", "Australia/North", "Australia/Perth", "Australia/Queensland", "Australia/South", "Australia/Sydney", "Australia/Tasmania", "Australia/Victoria", "Australia/West", "Australia/Yancowinna", "Brazil/Acre", "Brazil/DeNoronha", "Brazil/East", "Brazil/West", "CET", "CST6CDT", "Canada/Atlantic", "Canada/Central", "Canada/Eastern", "Canada/Mountain", "Canada/Newfoundland", "Canada/Pacific", "Canada/Saskatchewan", "Canada/Yukon", "Chile/Continental", "Chile/EasterIsland", "Cuba", "EET", "EST", "EST5EDT", "Egypt", "Eire", "Etc/GMT", "Etc/GMT+0", "Etc/GMT+1", "Etc/GMT+10", "Etc/GMT+11", "Etc/GMT+12", "Etc/GMT+2", "Etc/GMT+3", "Etc/GMT+4", "Etc/GMT+5", "Etc/GMT+6", "Etc/GMT+7", "Etc/GMT+8", "Etc/GMT+9", "Etc/GMT-0", "Etc/GMT-1", "Etc/GMT-10", "Etc/GMT-11", "Etc/GMT-12", "Etc/GMT-13", "Etc/GMT-14", "Etc/GMT-2", "Etc/GMT-3", "Etc/GMT-4", "Etc/GMT-5", "Etc/GMT-6", "Etc/GMT-7", "Etc/GMT-8", "Etc/GMT-9", "Etc/GMT0", "Etc/Greenwich", "Etc/UCT", "Etc/UTC", "Etc/Universal", "Etc/Zulu", "Europe/Amsterdam", "Europe/Andorra", "Europe/Astrakhan", "Europe/Athens", "Europe/Belfast", "Europe/Belgrade", "Europe/Berlin", "Europe/Bratislava", "Europe/Brussels", "Europe/Bucharest", "Europe/Budapest", "Europe/Busingen", "Europe/Chisinau", "Europe/Copenhagen", "Europe/Dublin", "Europe/Gibraltar", "Europe/Guernsey", "Europe/Helsinki", "Europe/Isle_of_Man", "Europe/Istanbul", "Europe/Jersey", "Europe/Kaliningrad", "Europe/Kiev", "Europe/Kirov", "Europe/Kyiv", "Europe/Lisbon", "Europe/Ljubljana", "Europe/London", "Europe/Luxembourg", "Europe/Madrid", "Europe/Malta", "Europe/Mariehamn", "Europe/Minsk", "Europe/Monaco", "Europe/Moscow", "Europe/Nicosia", "Europe/Oslo", "Europe/Paris", "Europe/Podgorica", "Europe/Prague", "Europe/Riga", "Europe/Rome", "Europe/Samara", "Europe/San_Marino", "Europe/Sarajevo", "Europe/Saratov", "Europe/Simferopol", "Europe/Skopje", "Europe/Sofia", "Europe/Stockholm", "Europe/Tallinn", "Europe/Tirane", "Europe/Tiraspol", "Europe/Ulyanovsk", "Europe/Uzhgorod", "Europe/Vaduz", "Europe/Vatican", "Europe/Vienna", "Europe/Vilnius", "Europe/Volgograd", "Europe/Warsaw", "Europe/Zagreb", "Europe/Zaporozhye", "Europe/Zurich", "Factory", "GB", "GB-Eire", "GMT", "GMT+0", "GMT-0", "GMT0", "Greenwich", "HST", "Hongkong", "Iceland", "Indian/Antananarivo", "Indian/Chagos", "Indian/Christmas", "Indian/Cocos", "Indian/Comoro", "Indian/Kerguelen", "Indian/Mahe", "Indian/Maldives", "Indian/Mauritius", "Indian/Mayotte", "Indian/Reunion", "Iran", "Israel", "Jamaica", "Japan", "Kwajalein", "Libya", "MET", "MST", "MST7MDT", "Mexico/BajaNorte", "Mexico/BajaSur", "Mexico/General", "NZ", "NZ-CHAT", "Navajo", "PRC", "PST8PDT", "Pacific/Apia", "Pacific/Auckland", "Pacific/Bougainville", "Pacific/Chatham", "Pacific/Chuuk", "Pacific/Easter", "Pacific/Efate", "Pacific/Enderbury", "Pacific/Fakaofo", "Pacific/Fiji", "Pacific/Funafuti", "Pacific/Galapagos", "Pacific/Gambier", "Pacific/Guadalcanal", "Pacific/Guam", "Pacific/Honolulu", "Pacific/Johnston", "Pacific/Kanton", "Pacific/Kiritimati", "Pacific/Kosrae", "Pacific/Kwajalein", "Pacific/Majuro", "Pacific/Marquesas", "Pacific/Midway", "Pacific/Nauru", "Pacific/Niue", "Pacific/Norfolk", "Pacific/Noumea", "Pacific/Pago_Pago", "Pacific/Palau", "Pacific/Pitcairn", "Pacific/Pohnpei", "Pacific/Ponape", "Pacific/Port_Moresby", "Pacific/Rarotonga", "Pacific/Saipan", "Pacific/Samoa", "Pacific/Tahiti", "Pacific/Tarawa", "Pacific/Tongatapu", "Pacific/Truk", "Pacific/Wake", "Pacific/Wallis", "Pacific/Yap", "Poland", "Portugal", "ROC", "ROK", "Singapore", "Turkey", "UCT", "US/Alaska", "US/Aleutian", "US/Arizona", "US/Central", "US/East-Indiana", "US/Eastern", "US/Hawaii", "US/Indiana-Starke", "US/Michigan", "US/Mountain", "US/Pacific", "US/Samoa", "UTC", "Universal", "W-SU", "WET", "Zulu" }, type = "string" } },
  }, required = false, type = "record" }, len_max = 256, len_min = 0, type = "array" } },
  { expressions = { description = "Settings that are worked out for each request, in the language CEL. If one fails or gives null, the ordinary field of the same name applies.", fields = {
    { condition = { description = "The limit applies when this is true, and when it fails.", len_max = 4096, len_min = 0, type = "string" } },
    { custom_key = { description = "Requests with the same result count together.", len_max = 4096, len_min = 0, type = "string" } },
    { limit = { description = "The number for each window, in the order of `limit`. An empty string keeps that window's number. An entry of `group_limits` or a `limit:` tag goes before it.", elements = { len_max = 4096, len_min = 0, type = "string" }, len_max = 8, len_min = 0, type = "array" } },
    { cost = { description = "What the request costs, rounded up. With 0 it passes even if the limit is used up.", len_max = 4096, len_min = 0, type = "string" } },
    { reply_cost = { description = "What the request costs once its reply is known, in a limit with `on_reply`. The variable `cost` is what it would cost otherwise.", len_max = 4096, len_min = 0, type = "string" } },
  }, required = false, type = "record" } },
  { on_reply = { description = "Lets the reply decide what a request costs in this limit, which must be `sliding`, `fixed` or `token_bucket`.", entity_checks = {
    { conditional = { if_field = "cost_entry", if_match = { required = true }, then_err = "cost_entry needs cost_header, the header that holds the entry", then_field = "cost_header", then_match = { ne = null } } },
    { conditional = { if_field = "cost_header", if_match = { required = true }, then_err = "a limit takes cost_header or llm_tokens, not both: add a rule for the other", then_field = "llm_tokens", then_match = { eq = null } } },
  }, fields = {
    { reserve = { between = { 0, 1000000000000 }, description = "What a request is charged when it arrives. The reply then corrects the charge. It must fit in each window. With 0, a request passes while any room is left.", type = "integer" } },
    { statuses = { description = "The replies that count. Any other reply costs nothing.", elements = { match_any = { err = "must be a status such as \"401\", or a class such as \"2xx\"", patterns = { "^[1-5][0-9][0-9]$", "^[1-5]xx$" } }, type = "string" }, len_max = 64, len_min = 0, type = "array" } },
    { cost_header = { description = "The response header in which the upstream states the cost, as a whole number. The client never sees it. If it is missing or malformed, the request costs `reserve`.", len_max = 256, len_min = 1, match_any = { err = "must be a header name", patterns = { "^[A-Za-z0-9%%!#$&'*+.^_`|~-]+$" } }, match_none = {
      { err = "must be a header name with no underscore, which nginx would read as a dash", pattern = "[_]" },
    }, type = "string" } },
    { cost_entry = { description = "The entry to read if `cost_header` holds a list. With `videos`, the header `videos=2, images=1` costs 2.", len_max = 256, len_min = 1, match_none = {
      { err = "must be a name with no comma or equals sign", pattern = "[,=]" },
    }, type = "string" } },
    { llm_tokens = { description = "Charges the tokens that a call to an LLM uses. `{}` charges 1 for each.", fields = {
      { currency = { description = "Makes the costs below prices for a million tokens. The limit is then in millionths of this currency.", match_any = { err = "must be a code of three capitals, such as USD", patterns = { "^[A-Z][A-Z][A-Z]$" } }, type = "string" } },
      { input = { between = { 0, 1000000 }, description = "What each token of the prompt costs.", type = "number" } },
      { cached_input = { between = { 0, 1000000 }, description = "What each token that the provider reads from its cache costs.", type = "number" } },
      { cache_write = { between = { 0, 1000000 }, description = "What each token that the provider writes to its cache costs.", type = "number" } },
      { output = { between = { 0, 1000000 }, description = "What each token of the answer or of reasoning costs.", type = "number" } },
      { models = { description = "Costs by model. The first entry that matches applies, or else the costs above. The model is the one that the reply names, or else the request.", elements = { fields = {
        { match = { description = "The model's name, in either case. `*` stands for any text.", len_max = 256, len_min = 1, required = true, type = "string" } },
        { input = { between = { 0, 1000000 }, description = "What each token of the prompt costs.", type = "number" } },
        { cached_input = { between = { 0, 1000000 }, description = "What each token that the provider reads from its cache costs.", type = "number" } },
        { cache_write = { between = { 0, 1000000 }, description = "What each token that the provider writes to its cache costs.", type = "number" } },
        { output = { between = { 0, 1000000 }, description = "What each token of the answer or of reasoning costs.", type = "number" } },
      }, required = false, type = "record" }, len_max = 256, len_min = 0, type = "array" } },
      { ask_for_usage = { description = "Adds `stream_options.include_usage` to a streamed OpenAI request, so that it is charged exactly. A client that did not ask for usage does not get it. Some upstreams refuse that field.", type = "boolean" } },
      { allow_websocket = { description = "Lets a WebSocket session through, at the cost of `reserve`. Otherwise it gets 426, since its tokens cannot be counted.", type = "boolean" } },
    }, required = false, type = "record" } },
  }, required = false, type = "record" } },
  { ban_seconds = { between = { 0, 31536000 }, description = "A client that uses this limit up is banned for this many seconds, on all nodes.", type = "integer" } },
  { notify_at = { description = "Percentages of this limit's longest window. The request that reaches one gets an audit record with `threshold`, once in each window over all nodes.", elements = { between = { 1, 100 }, type = "integer" }, len_max = 16, len_min = 0, type = "array" } },
  { cost = { between = { 1, 1000000000000 }, description = "How much of this limit one request uses. It must fit in each window.", type = "integer" } },
  { rules = { description = "More limits. A request must pass every limit that applies to it. A rule takes `error_code` and `error_message` from the main limit.", elements = { entity_checks = {
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 1, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 1 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 2, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 2 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 3, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 3 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 4, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 4 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 5, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 5 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 6, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 6 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 7, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 7 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 8, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 8 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 1, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 1 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 2, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 2 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 3, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 3 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 4, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 4 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 5, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 5 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 6, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 6 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 7, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 7 } } },
    { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 8, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 8 } } },
    { conditional = { if_field = "burst_size", if_match = { required = true }, then_err = "burst_size needs window_type token_bucket or leaky_bucket", then_field = "window_type", then_match = { ne = null, one_of = { "token_bucket", "leaky_bucket" } } } },
    { conditional = { if_field = "window_type", if_match = { one_of = { "sliding_log" }, required = true }, then_err = "with window_type sliding_log a limit is at most 10000: use sliding or token_bucket above that", then_field = "limit", then_match = { elements = { between = { 0, 10000 }, type = "integer" } } } },
    { conditional = { if_field = "period", if_match = { required = true }, then_err = "period takes the place of window_size: remove one of them", then_field = "window_size", then_match = { eq = null } } },
    { conditional = { if_field = "period", if_match = { required = true }, then_err = "with period, limit has one entry: add a rule for each other window", then_field = "limit", then_match = { elements = { type = "number" }, len_eq = 1 } } },
    { conditional = { if_field = "period", if_match = { required = true }, then_err = "period counts in fixed windows: remove window_type", then_field = "window_type", then_match = { one_of = { "sliding", "fixed" } } } },
    { conditional = { if_field = "overage", if_match = { ne = 0, required = true }, then_err = "overage needs a period, or window_type fixed or sliding", then_field = "window_type", then_match = { one_of = { "sliding", "fixed" } } } },
    { conditional = { if_field = "identifier", if_match = { one_of = { "header" }, required = true }, then_err = "identifier header needs the field header_name", then_field = "header_name", then_match = { ne = null } } },
    { conditional = { if_field = "limit_by", if_match = { one_of = { "header" }, required = true }, then_err = "limit_by header needs the field header_name", then_field = "header_name", then_match = { ne = null } } },
    { conditional = { if_field = "compound_identifier", if_match = { contains = "header", required = true }, then_err = "compound_identifier header needs the field header_name", then_field = "header_name", then_match = { ne = null } } },
    { conditional = { if_field = "identifier", if_match = { one_of = { "path" }, required = true }, then_err = "identifier path needs the field path", then_field = "path", then_match = { ne = null } } },
    { conditional = { if_field = "limit_by", if_match = { one_of = { "path" }, required = true }, then_err = "limit_by path needs the field path", then_field = "path", then_match = { ne = null } } },
    { conditional = { if_field = "compound_identifier", if_match = { contains = "path", required = true }, then_err = "compound_identifier path needs the field path", then_field = "path", then_match = { ne = null } } },
    { conditional = { if_field = "identifier", if_match = { one_of = { "tag" }, required = true }, then_err = "identifier tag needs the field tag_prefix", then_field = "tag_prefix", then_match = { ne = null } } },
    { conditional = { if_field = "limit_by", if_match = { one_of = { "tag" }, required = true }, then_err = "limit_by tag needs the field tag_prefix", then_field = "tag_prefix", then_match = { ne = null } } },
    { conditional = { if_field = "compound_identifier", if_match = { contains = "tag", required = true }, then_err = "compound_identifier tag needs the field tag_prefix", then_field = "tag_prefix", then_match = { ne = null } } },
    { conditional = { if_field = "identifier", if_match = { one_of = { "query" }, required = true }, then_err = "identifier query needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
    { conditional = { if_field = "limit_by", if_match = { one_of = { "query" }, required = true }, then_err = "limit_by query needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
    { conditional = { if_field = "compound_identifier", if_match = { contains = "query", required = true }, then_err = "compound_identifier query needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
    { conditional = { if_field = "identifier", if_match = { one_of = { "cookie" }, required = true }, then_err = "identifier cookie needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
    { conditional = { if_field = "limit_by", if_match = { one_of = { "cookie" }, required = true }, then_err = "limit_by cookie needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
    { conditional = { if_field = "compound_identifier", if_match = { contains = "cookie", required = true }, then_err = "compound_identifier cookie needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
    { conditional = { if_field = "identifier", if_match = { one_of = { "uri_capture" }, required = true }, then_err = "identifier uri_capture needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
    { conditional = { if_field = "limit_by", if_match = { one_of = { "uri_capture" }, required = true }, then_err = "limit_by uri_capture needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
    { conditional = { if_field = "compound_identifier", if_match = { contains = "uri_capture", required = true }, then_err = "compound_identifier uri_capture needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
    { conditional = { if_field = "identifier", if_match = { one_of = { "body" }, required = true }, then_err = "identifier body needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
    { conditional = { if_field = "limit_by", if_match = { one_of = { "body" }, required = true }, then_err = "limit_by body needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
    { conditional = { if_field = "compound_identifier", if_match = { contains = "body", required = true }, then_err = "compound_identifier body needs the field parameter", then_field = "parameter", then_match = { ne = null } } },
    { conditional = { if_field = "verify_header", if_match = { eq = true, required = true }, then_err = "verify_header needs header_name, and header as the identifier", then_field = "header_name", then_match = { ne = null } } },
    { conditional = { if_field = "period", if_match = { eq = null }, then_err = "limit needs window_size, or a period such as month", then_field = "window_size", then_match = { ne = null } } },
  }, fields = {
    { name = { description = "Names the rule's counters and its audit records. Each rule of an instance needs a name of its own.", len_max = 64, len_min = 1, match_any = { err = "must be a name of letters, digits and . _ : -", patterns = { "^[A-Za-z0-9._:-]+$" } }, required = true, type = "string" } },
    { cost = { between = { 1, 1000000000000 }, default = 1, description = "How much of this limit one request uses. It must fit in each window.", type = "integer" } },
    { dry_run = { description = "The rule counts and writes audit records, but never refuses or delays a request. The other limits still do.", type = "boolean" } },
    { error_code = { between = { 200, 599 }, description = "The status of a refusal.", type = "integer" } },
    { error_message = { description = "The `message` in a refusal's body.", len_max = 4096, len_min = 1, type = "string" } },
    { limit = { description = "How many requests each window allows. With 0, only grants and `overage` are served.", elements = { between = { 0, 1000000000000 }, type = "integer" }, len_max = 8, len_min = 1, required = true, type = "array" } },
    { window_size = { description = "The length of each window in seconds, no two the same. A window of 3600 starts on the hour, in UTC.", elements = { between = { 1, 31536000 }, type = "integer" }, len_max = 8, len_min = 1, type = "array" } },
    { window_type = { default = "sliding", description = "The algorithm. `fixed` starts each window from zero, and `sliding` also counts part of the previous one. `sliding_log` is exact, for limits up to 10000. `token_bucket` refills at an even rate, and `leaky_bucket` delays requests to that rate.", one_of = { "sliding", "fixed", "sliding_log", "token_bucket", "leaky_bucket" }, type = "string" } },
    { burst_size = { description = "One number for each window. For `token_bucket`, it is how many requests may come at once; 0 or unset means the limit. For `leaky_bucket`, it is how many requests may wait; by default none may.", elements = { between = { 0, 1000000000000 }, type = "integer" }, len_max = 8, len_min = 1, type = "array" } },
    { calendar = { default = false, description = "Makes `fixed` windows of 86400, 604800, 2592000 and 31536000 seconds count as `period` does. It is for a limit with several windows.", type = "boolean" } },
    { period = { description = "Counts in calendar periods, in place of `window_size`. They turn at midnight in `timezone`, and a week starts on Monday.", one_of = { "day", "week", "month", "year" }, type = "string" } },
    { overage = { between = { -1, 1000000000000 }, description = "How many more are served and counted past the limit of the longest window. -1 means any number.", type = "integer" } },
    { identifier = { default = "consumer", description = "Whose requests count together. `consumer-group` is the consumer's entry in `group_limits`, or else its first `group:` tag alphabetically.", one_of = { "consumer", "credential", "ip", "service", "route", "header", "path", "consumer-group", "jwt_claim", "global", "tag", "query", "cookie", "uri_capture", "body" }, type = "string" } },
    { limit_by = { description = "Another name for `identifier`. If both are set, `limit_by` is used.", one_of = { "consumer", "credential", "ip", "service", "route", "header", "path", "consumer-group", "jwt_claim", "global", "tag", "query", "cookie", "uri_capture", "body" }, type = "string" } },
    { compound_identifier = { description = "Gives each combination of these identifiers its own counter: `[consumer, route]` limits each consumer on each route. It replaces `identifier` and `limit_by`.", elements = { one_of = { "consumer", "credential", "ip", "service", "route", "header", "path", "consumer-group", "jwt_claim", "global", "tag", "query", "cookie", "uri_capture", "body" }, type = "string" }, len_max = 9, len_min = 0, type = "array" } },
    { counter_key = { default = "consumer.id", description = "The attribute that names a consumer's counters.", one_of = { "consumer.id", "consumer.username", "consumer.custom_id" }, type = "string" } },
    { verify_header = { default = false, description = "Accepts the header `header_name` only if its value is the authenticated consumer's `custom_id`, or the consumer has the tag `id:VALUE`. Any other value gets 403, and so does a missing or repeated header.", type = "boolean" } },
    { header_name = { description = "The header that the identifier `header` reads.", len_max = 256, len_min = 1, match_any = { err = "must be a header name", patterns = { "^[A-Za-z0-9%%!#$&'*+.^_`|~-]+$" } }, type = "string" } },
    { path = { description = "The path whose requests the identifier `path` counts together.", len_max = 2048, len_min = 1, match_any = { err = "must be a path that starts with /", patterns = { "^/" } }, match_none = {
      { err = "must be a path with no query, //, /./ or /../", pattern = "[?#]" },
      { err = "must be a path with no query, //, /./ or /../", pattern = "//" },
      { err = "must be a path with no query, //, /./ or /../", pattern = "/[.][.]?/" },
    }, type = "string" } },
    { jwt_claims = { default = { "sub" }, description = "The claims that the identifier `jwt_claim` reads from the token that Kong's jwt plugin verified. Dots reach a nested claim, as in `org.id`.", elements = { len_max = 256, len_min = 1, type = "string" }, len_max = 8, len_min = 1, type = "array" } },
    { tag_prefix = { description = "The start of the consumer tag that the identifier `tag` reads. With `org:`, all consumers tagged `org:acme` count together.", len_max = 256, len_min = 1, match_none = {
      { err = "must be the start of a tag, with no comma or slash", pattern = "[,/]" },
    }, type = "string" } },
    { parameter = { description = "The query parameter, cookie, capture of the route's path, or JSON or form field that the identifier `query`, `cookie`, `uri_capture` or `body` reads. Dots reach a nested field, as in `user.email`.", len_max = 256, len_min = 1, type = "string" } },
    { methods = { description = "The limit applies to these methods, in upper or lower case. `GET` covers `HEAD`.", elements = { len_max = 32, len_min = 1, match_any = { err = "must be an HTTP method", patterns = { "^[A-Za-z_-]+$" } }, type = "string" }, len_max = 32, len_min = 0, type = "array" } },
    { path_prefix = { description = "The limit applies to paths that start with this text, in any case and however they are escaped.", len_max = 2048, len_min = 1, match_any = { err = "must be a path that starts with /", patterns = { "^/" } }, match_none = {
      { err = "must be a path with no query, //, /./ or /../", pattern = "[?#]" },
      { err = "must be a path with no query, //, /./ or /../", pattern = "//" },
      { err = "must be a path with no query, //, /./ or /../", pattern = "/[.][.]?/" },
    }, type = "string" } },
    { routes = { description = "The limit applies to the routes with these names or ids.", elements = { len_max = 256, len_min = 1, type = "string" }, len_max = 256, len_min = 0, type = "array" } },
    { services = { description = "The limit applies to the services with these names or ids.", elements = { len_max = 256, len_min = 1, type = "string" }, len_max = 256, len_min = 0, type = "array" } },
    { groups = { description = "The limit applies to consumers tagged `group:NAME` with one of these names.", elements = { len_max = 256, len_min = 1, match_none = {
      { err = "must be a group's name, without group: before it and with no comma or slash", pattern = "^group:" },
      { err = "must be a group's name, without group: before it and with no comma or slash", pattern = "[,/]" },
    }, type = "string" }, len_max = 256, len_min = 0, type = "array" } },
    { headers = { description = "The limit applies to requests that have each of these headers with one of its values, in any case, as in `{X-Mode: [bulk, export]}`. An empty list stands for any value.", keys = { len_max = 256, len_min = 1, match_any = { err = "must be a header name", patterns = { "^[A-Za-z0-9%%!#$&'*+.^_`|~-]+$" } }, type = "string" }, len_max = 8, len_min = 0, type = "map", values = { elements = { len_max = 256, len_min = 1, match_none = {
      { err = "must be a value with no comma", pattern = "[,]" },
    }, type = "string" }, len_max = 64, len_min = 0, type = "array" } } },
    { custom_key = { description = "Counts all requests under this one name, in place of `identifier`. Beside `expressions.custom_key`, it is for the requests that get no key from the expression.", len_max = 256, len_min = 1, type = "string" } },
    { group_limits = { description = "Other numbers for the consumers in a group. A consumer gets the first entry that it matches. An entry takes from its limit the windows and `overage` that it leaves out.", elements = { entity_checks = {
      { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 1, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 1 } } },
      { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 2, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 2 } } },
      { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 3, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 3 } } },
      { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 4, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 4 } } },
      { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 5, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 5 } } },
      { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 6, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 6 } } },
      { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 7, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 7 } } },
      { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 8, required = true }, then_err = "limit and window_size must have the same number of entries", then_field = "window_size", then_match = { elements = { type = "number" }, len_eq = 8 } } },
      { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 1, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 1 } } },
      { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 2, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 2 } } },
      { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 3, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 3 } } },
      { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 4, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 4 } } },
      { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 5, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 5 } } },
      { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 6, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 6 } } },
      { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 7, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 7 } } },
      { conditional = { if_field = "limit", if_match = { elements = { type = "number" }, len_eq = 8, required = true }, then_err = "limit and burst_size must have the same number of entries", then_field = "burst_size", then_match = { elements = { type = "number" }, len_eq = 8 } } },
      { conditional = { if_field = "burst_size", if_match = { required = true }, then_err = "burst_size needs window_type token_bucket or leaky_bucket", then_field = "window_type", then_match = { one_of = { "token_bucket", "leaky_bucket" } } } },
      { conditional = { if_field = "window_type", if_match = { one_of = { "sliding_log" }, required = true }, then_err = "with window_type sliding_log a limit is at most 10000: use sliding or token_bucket above that", then_field = "limit", then_match = { elements = { between = { 0, 10000 }, type = "integer" } } } },
      { conditional = { if_field = "period", if_match = { required = true }, then_err = "period takes the place of window_size: remove one of them", then_field = "window_size", then_match = { eq = null } } },
      { conditional = { if_field = "period", if_match = { required = true }, then_err = "with period, limit has one entry: add a rule for each other window", then_field = "limit", then_match = { elements = { type = "number" }, len_eq = 1 } } },
      { conditional = { if_field = "period", if_match = { required = true }, then_err = "period counts in fixed windows: remove window_type", then_field = "window_type", then_match = { one_of = { "sliding", "fixed" } } } },
      { conditional = { if_field = "overage", if_match = { ne = 0, required = true }, then_err = "overage needs a period, or window_type fixed or sliding", then_field = "window_type", then_match = { one_of = { "sliding", "fixed" } } } },
    }, fields = {
      { group = { description = "The group's name. A consumer tagged `group:NAME` is in it.", len_max = 256, len_min = 1, match_none = {
        { err = "must be a group's name, without group: before it and with no comma or slash", pattern = "^group:" },
        { err = "must be a group's name, without group: before it and with no comma or slash", pattern = "[,/]" },
      }, required = true, type = "string" } },
      { tags = { description = "A consumer with one of these tags, such as `org:acme`, is in the group too, wherever this config names the group.", elements = { len_max = 256, len_min = 1, match_none = {
        { err = "must be a tag, with no comma or slash", pattern = "[,/]" },
      }, type = "string" }, len_max = 1024, len_min = 0, type = "array" } },
      { limit = { description = "How many requests each window allows. With 0, only grants and `overage` are served.", elements = { between = { 0, 1000000000000 }, type = "integer" }, len_max = 8, len_min = 1, required = true, type = "array" } },
      { window_size = { description = "The length of each window in seconds, no two the same. A window of 3600 starts on the hour, in UTC.", elements = { between = { 1, 31536000 }, type = "integer" }, len_max = 8, len_min = 1, type = "array" } },
      { window_type = { description = "The algorithm for this group. The limit's `calendar` applies to it too.", one_of = { "sliding", "fixed", "sliding_log", "token_bucket", "leaky_bucket" }, type = "string" } },
      { burst_size = { description = "One number for each window. For `token_bucket`, it is how many requests may come at once; 0 or unset means the limit. For `leaky_bucket`, it is how many requests may wait; by default none may.", elements = { between = { 0, 1000000000000 }, type = "integer" }, len_max = 8, len_min = 1, type = "array" } },
      { period = { description = "Counts in calendar periods, in place of `window_size`. They turn at midnight in `timezone`, and a week starts on Monday.", one_of = { "day", "week", "month", "year" }, type = "string" } },
      { overage = { between = { -1, 1000000000000 }, description = "How many more are served and counted past the limit of the longest window. -1 means any number.", type = "integer" } },
      { billing_day = { between = { 1, 31 }, description = "The day on which the group's months turn. In a shorter month it is the last day.", type = "integer" } },
      { timezone = { description = "The time zone at whose midnight the group's periods turn.", err = "must be an IANA time zone, such as Europe/Berlin or America/New_York", one_of = { "Africa/Abidjan", "Africa/Accra", "Africa/Addis_Ababa", "Africa/Algiers", "Africa/Asmara", "Africa/Asmera", "Africa/Bamako", "Africa/Bangui", "Africa/Banjul", "Africa/Bissau", "Africa/Blantyre", "Africa/Brazzaville", "Africa/Bujumbura", "Africa/Cairo", "Africa/Casablanca", "Africa/Ceuta", "Africa/Conakry", "Africa/Dakar", "Africa/Dar_es_Salaam", "Africa/Djibouti", "Africa/Douala", "Africa/El_Aaiun", "Africa/Freetown", "Africa/Gaborone", "Africa/Harare", "Africa/Johannesburg", "Africa/Juba", "Africa/Kampala", "Africa/Khartoum", "Africa/Kigali", "Africa/Kinshasa", "Africa/Lagos", "Africa/Libreville", "Africa/Lome", "Africa/Luanda", "Africa/Lubumbashi", "Africa/Lusaka", "Africa/Malabo", "Africa/Maputo", "Africa/Maseru", "Africa/Mbabane", "Africa/Mogadishu", "Africa/Monrovia", "Africa/Nairobi", "Africa/Ndjamena", "Africa/Niamey", "Africa/Nouakchott", "Africa/Ouagadougou", "Africa/Porto-Novo", "Africa/Sao_Tome", "Africa/Timbuktu", "Africa/Tripoli", "Africa/Tunis", "Africa/Windhoek", "America/Adak", "America/Anchorage", "America/Anguilla", "America/Antigua", "America/Araguaina", "America/Argentina/Buenos_Aires", "America/Argentina/Catamarca", "America/Argentina/ComodRivadavia", "America/Argentina/Cordoba", "America/Argentina/Jujuy", "America/Argentina/La_Rioja", "America/Argentina/Mendoza", "America/Argentina/Rio_Gallegos", "America/Argentina/Salta", "America/Argentina/San_Juan", "America/Argentina/San_Luis", "America/Argentina/Tucuman", "America/Argentina/Ushuaia", "America/Aruba", "America/Asuncion", "America/Atikokan", "America/Atka", "America/Bahia", "America/Bahia_Banderas", "America/Barbados", "America/Belem", "America/Belize", "America/Blanc-Sablon", "America/Boa_Vista", "America/Bogota", "America/Boise", "America/Buenos_Aires", "America/Cambridge_Bay", "America/Campo_Grande", "America/Cancun", "America/Caracas", "America/Catamarca", "America/Cayenne", "America/Cayman", "America/Chicago", "America/Chihuahua", "America/Ciudad_Juarez", "America/Coral_Harbour", "America/Cordoba", "America/Costa_Rica", "America/Coyhaique", "America/Creston", "America/Cuiaba", "America/Curacao", "America/Danmarkshavn", "America/Dawson", "America/Dawson_Creek", "America/Denver", "America/Detroit", "America/Dominica", "America/Edmonton", "America/Eirunepe", "America/El_Salvador", "America/Ensenada", "America/Fort_Nelson", "America/Fort_Wayne", "America/Fortaleza", "America/Glace_Bay", "America/Godthab", "America/Goose_Bay", "America/Grand_Turk", "America/Grenada", "America/Guadeloupe", "America/Guatemala", "America/Guayaquil", "America/Guyana", "America/Halifax", "America/Havana", "America/Hermosillo", "America/Indiana/Indianapolis", "America/Indiana/Knox", "America/Indiana/Marengo", "America/Indiana/Petersburg", "America/Indiana/Tell_City", "America/Indiana/Vevay", "America/Indiana/Vincennes", "America/Indiana/Winamac", "America/Indianapolis", "America/Inuvik", "America/Iqaluit", "America/Jamaica", "America/Jujuy", "America/Juneau", "America/Kentucky/Louisville", "America/Kentucky/Monticello", "America/Knox_IN", "America/Kralendijk", "America/La_Paz", "America/Lima", "America/Los_Angeles", "America/Louisville", "America/Lower_Princes", "America/Maceio", "America/Managua", "America/Manaus", "America/Marigot", "America/Martinique", "America/Matamoros", "America/Mazatlan", "America/Mendoza", "America/Menominee", "America/Merida", "America/Metlakatla", "America/Mexico_City", "America/Miquelon", "America/Moncton", "America/Monterrey", "America/Montevideo", "America/Montreal", "America/Montserrat", "America/Nassau", "America/New_York", "America/Nipigon", "America/Nome", "America/Noronha", "America/North_Dakota/Beulah", "America/North_Dakota/Center", "America/North_Dakota/New_Salem", "America/Nuuk", "America/Ojinaga", "America/Panama", "America/Pangnirtung", "America/Paramaribo", "America/Phoenix", "America/Port-au-Prince", "America/Port_of_Spain", "America/Porto_Acre", "America/Porto_Velho", "America/Puerto_Rico", "America/Punta_Arenas", "America/Rainy_River", "America/Rankin_Inlet", "America/Recife", "America/Regina", "America/Resolute", "America/Rio_Branco", "America/Rosario", "America/Santa_Isabel", "America/Santarem", "America/Santiago", "America/Santo_Domingo", "America/Sao_Paulo", "America/Scoresbysund", "America/Shiprock", "America/Sitka", "America/St_Barthelemy", "America/St_Johns", "America/St_Kitts", "America/St_Lucia", "America/St_Thomas", "America/St_Vincent", "America/Swift_Current", "America/Tegucigalpa", "America/Thule", "America/Thunder_Bay", "America/Tijuana", "America/Toronto", "America/Tortola", "America/Vancouver", "America/Virgin", "America/Whitehorse", "America/Winnipeg", "America/Yakutat", "America/Yellowknife", "Antarctica/Casey", "Antarctica/Davis", "Antarctica/DumontDUrville", "Antarctica/Macquarie", "Antarctica/Mawson", "Antarctica/McMurdo", "Antarctica/Palmer", "Antarctica/Rothera", "Antarctica/South_Pole", "Antarctica/Syowa", "Antarctica/Troll", "Antarctica/Vostok", "Arctic/Longyearbyen", "Asia/Aden", "Asia/Almaty", "Asia/Amman", "Asia/Anadyr", "Asia/Aqtau", "Asia/Aqtobe", "Asia/Ashgabat", "Asia/Ashkhabad", "Asia/Atyrau", "Asia/Baghdad", "Asia/Bahrain", "Asia/Baku", "Asia/Bangkok", "Asia/Barnaul", "Asia/Beirut", "Asia/Bishkek", "Asia/Brunei", "Asia/Calcutta", "Asia/Chita", "Asia/Choibalsan", "Asia/Chongqing", "Asia/Chungking", "Asia/Colombo", "Asia/Dacca", "Asia/Damascus", "Asia/Dhaka", "Asia/Dili", "Asia/Dubai", "Asia/Dushanbe", "Asia/Famagusta", "Asia/Gaza", "Asia/Harbin", "Asia/Hebron", "Asia/Ho_Chi_Minh", "Asia/Hong_Kong", "Asia/Hovd", "Asia/Irkutsk", "Asia/Istanbul", "Asia/Jakarta", "Asia/Jayapura", "Asia/Jerusalem", "Asia/Kabul", "Asia/Kamchatka", "Asia/Karachi", "Asia/Kashgar", "Asia/Kathmandu", "Asia/Katmandu", "Asia/Khandyga", "Asia/Kolkata", "Asia/Krasnoyarsk", "Asia/Kuala_Lumpur", "Asia/Kuching", "Asia/Kuwait", "Asia/Macao", "Asia/Macau", "Asia/Magadan", "Asia/Makassar", "Asia/Manila", "Asia/Muscat", "Asia/Nicosia", "Asia/Novokuznetsk", "Asia/Novosibirsk", "Asia/Omsk", "Asia/Oral", "Asia/Phnom_Penh", "Asia/Pontianak", "Asia/Pyongyang", "Asia/Qatar", "Asia/Qostanay", "Asia/Qyzylorda", "Asia/Rangoon", "Asia/Riyadh", "Asia/Saigon", "Asia/Sakhalin", "Asia/Samarkand", "Asia/Seoul", "Asia/Shanghai", "Asia/Singapore", "Asia/Srednekolymsk", "Asia/Taipei", "Asia/Tashkent", "Asia/Tbilisi", "Asia/Tehran", "Asia/Tel_Aviv", "Asia/Thimbu", "Asia/Thimphu", "Asia/Tokyo", "Asia/Tomsk", "Asia/Ujung_Pandang", "Asia/Ulaanbaatar", "Asia/Ulan_Bator", "Asia/Urumqi", "Asia/Ust-Nera", "Asia/Vientiane", "Asia/Vladivostok", "Asia/Yakutsk", "Asia/Yangon", "Asia/Yekaterinburg", "Asia/Yerevan", "Atlantic/Azores", "Atlantic/Bermuda", "Atlantic/Canary", "Atlantic/Cape_Verde", "Atlantic/Faeroe", "Atlantic/Faroe", "Atlantic/Jan_Mayen", "Atlantic/Madeira", "Atlantic/Reykjavik", "Atlantic/South_Georgia", "Atlantic/St_Helena", "Atlantic/Stanley", "Australia/ACT", "Australia/Adelaide", "Australia/Brisbane", "Australia/Broken_Hill", "Australia/Canberra", "Australia/Currie", "Australia/Darwin", "Australia/Eucla", "Australia/Hobart", "Australia/LHI", "Australia/Lindeman", "Australia/Lord_Howe", "Australia/Melbourne", "Australia/NSW", "Australia/North", "Australia/Perth", "Australia/Queensland", "Australia/South", "Australia/Sydney", "Australia/Tasmania", "Australia/Victoria", "Australia/West", "Australia/Yancowinna", "Brazil/Acre", "Brazil/DeNoronha", "Brazil/East", "Brazil/West", "CET", "CST6CDT", "Canada/Atlantic", "Canada/Central", "Canada/Eastern", "Canada/Mountain", "Canada/Newfoundland", "Canada/Pacific", "Canada/Saskatchewan", "Canada/Yukon", "Chile/Continental", "Chile/EasterIsland", "Cuba", "EET", "EST", "EST5EDT", "Egypt", "Eire", "Etc/GMT", "Etc/GMT+0", "Etc/GMT+1", "Etc/GMT+10", "Etc/GMT+11", "Etc/GMT+12", "Etc/GMT+2", "Etc/GMT+3", "Etc/GMT+4", "Etc/GMT+5", "Etc/GMT+6", "Etc/GMT+7", "Etc/GMT+8", "Etc/GMT+9", "Etc/GMT-0", "Etc/GMT-1", "Etc/GMT-10", "Etc/GMT-11", "Etc/GMT-12", "Etc/GMT-13", "Etc/GMT-14", "Etc/GMT-2", "Etc/GMT-3", "Etc/GMT-4", "Etc/GMT-5", "Etc/GMT-6", "Etc/GMT-7", "Etc/GMT-8", "Etc/GMT-9", "Etc/GMT0", "Etc/Greenwich", "Etc/UCT", "Etc/UTC", "Etc/Universal", "Etc/Zulu", "Europe/Amsterdam", "Europe/Andorra", "Europe/Astrakhan", "Europe/Athens", "Europe/Belfast", "Europe/Belgrade", "Europe/Berlin", "Europe/Bratislava", "Europe/Brussels", "Europe/Bucharest", "Europe/Budapest", "Europe/Busingen", "Europe/Chisinau", "Europe/Copenhagen", "Europe/Dublin", "Europe/Gibraltar", "Europe/Guernsey", "Europe/Helsinki", "Europe/Isle_of_Man", "Europe/Istanbul", "Europe/Jersey", "Europe/Kaliningrad", "Europe/Kiev", "Europe/Kirov", "Europe/Kyiv", "Europe/Lisbon", "Europe/Ljubljana", "Europe/London", "Europe/Luxembourg", "Europe/Madrid", "Europe/Malta", "Europe/Mariehamn", "Europe/Minsk", "Europe/Monaco", "Europe/Moscow", "Europe/Nicosia", "Europe/Oslo", "Europe/Paris", "Europe/Podgorica", "Europe/Prague", "Europe/Riga", "Europe/Rome", "Europe/Samara", "Europe/San_Marino", "Europe/Sarajevo", "Europe/Saratov", "Europe/Simferopol", "Europe/Skopje", "Europe/Sofia", "Europe/Stockholm", "Europe/Tallinn", "Europe/Tirane", "Europe/Tiraspol", "Europe/Ulyanovsk", "Europe/Uzhgorod", "Europe/Vaduz", "Europe/Vatican", "Europe/Vienna", "Europe/Vilnius", "Europe/Volgograd", "Europe/Warsaw", "Europe/Zagreb", "Europe/Zaporozhye", "Europe/Zurich", "Factory", "GB", "GB-Eire", "GMT", "GMT+0", "GMT-0", "GMT0", "Greenwich", "HST", "Hongkong", "Iceland", "Indian/Antananarivo", "Indian/Chagos", "Indian/Christmas", "Indian/Cocos", "Indian/Comoro", "Indian/Kerguelen", "Indian/Mahe", "Indian/Maldives", "Indian/Mauritius", "Indian/Mayotte", "Indian/Reunion", "Iran", "Israel", "Jamaica", "Japan", "Kwajalein", "Libya", "MET", "MST", "MST7MDT", "Mexico/BajaNorte", "Mexico/BajaSur", "Mexico/General", "NZ", "NZ-CHAT", "Navajo", "PRC", "PST8PDT", "Pacific/Apia", "Pacific/Auckland", "Pacific/Bougainville", "Pacific/Chatham", "Pacific/Chuuk", "Pacific/Easter", "Pacific/Efate", "Pacific/Enderbury", "Pacific/Fakaofo", "Pacific/Fiji", "Pacific/Funafuti", "Pacific/Galapagos", "Pacific/Gambier", "Pacific/Guadalcanal", "Pacific/Guam", "Pacific/Honolulu", "Pacific/Johnston", "Pacific/Kanton", "Pacific/Kiritimati", "Pacific/Kosrae", "Pacific/Kwajalein", "Pacific/Majuro", "Pacific/Marquesas", "Pacific/Midway", "Pacific/Nauru", "Pacific/Niue", "Pacific/Norfolk", "Pacific/Noumea", "Pacific/Pago_Pago", "Pacific/Palau", "Pacific/Pitcairn", "Pacific/Pohnpei", "Pacific/Ponape", "Pacific/Port_Moresby", "Pacific/Rarotonga", "Pacific/Saipan", "Pacific/Samoa", "Pacific/Tahiti", "Pacific/Tarawa", "Pacific/Tongatapu", "Pacific/Truk", "Pacific/Wake", "Pacific/Wallis", "Pacific/Yap", "Poland", "Portugal", "ROC", "ROK", "Singapore", "Turkey", "UCT", "US/Alaska", "US/Aleutian", "US/Arizona", "US/Central", "US/East-Indiana", "US/Eastern", "US/Hawaii", "US/Indiana-Starke", "US/Michigan", "US/Mountain", "US/Pacific", "US/Samoa", "UTC", "Universal", "W-SU", "WET", "Zulu" }, type = "string" } },
    }, required = false, type = "record" }, len_max = 256, len_min = 0, type = "array" } },
    { expressions = { description = "Settings that are worked out for each request, in the language CEL. If one fails or gives null, the ordinary field of the same name applies.", fields = {
      { condition = { description = "The limit applies when this is true, and when it fails.", len_max = 4096, len_min = 0, type = "string" } },
      { custom_key = { description = "Requests with the same result count together.", len_max = 4096, len_min = 0, type = "string" } },
      { limit = { description = "The number for each window, in the order of `limit`. An empty string keeps that window's number. An entry of `group_limits` or a `limit:` tag goes before it.", elements = { len_max = 4096, len_min = 0, type = "string" }, len_max = 8, len_min = 0, type = "array" } },
      { cost = { description = "What the request costs, rounded up. With 0 it passes even if the limit is used up.", len_max = 4096, len_min = 0, type = "string" } },
      { reply_cost = { description = "What the request costs once its reply is known, in a limit with `on_reply`. The variable `cost` is what it would cost otherwise.", len_max = 4096, len_min = 0, type = "string" } },
    }, required = false, type = "record" } },
    { on_reply = { description = "Lets the reply decide what a request costs in this limit, which must be `sliding`, `fixed` or `token_bucket`.", entity_checks = {
      { conditional = { if_field = "cost_entry", if_match = { required = true }, then_err = "cost_entry needs cost_header, the header that holds the entry", then_field = "cost_header", then_match = { ne = null } } },
      { conditional = { if_field = "cost_header", if_match = { required = true }, then_err = "a limit takes cost_header or llm_tokens, not both: add a rule for the other", then_field = "llm_tokens", then_match = { eq = null } } },
    }, fields = {
      { reserve = { between = { 0, 1000000000000 }, description = "What a request is charged when it arrives. The reply then corrects the charge. It must fit in each window. With 0, a request passes while any room is left.", type = "integer" } },
      { statuses = { description = "The replies that count. Any other reply costs nothing.", elements = { match_any = { err = "must be a status such as \"401\", or a class such as \"2xx\"", patterns = { "^[1-5][0-9][0-9]$", "^[1-5]xx$" } }, type = "string" }, len_max = 64, len_min = 0, type = "array" } },
      { cost_header = { description = "The response header in which the upstream states the cost, as a whole number. The client never sees it. If it is missing or malformed, the request costs `reserve`.", len_max = 256, len_min = 1, match_any = { err = "must be a header name", patterns = { "^[A-Za-z0-9%%!#$&'*+.^_`|~-]+$" } }, match_none = {
        { err = "must be a header name with no underscore, which nginx would read as a dash", pattern = "[_]" },
      }, type = "string" } },
      { cost_entry = { description = "The entry to read if `cost_header` holds a list. With `videos`, the header `videos=2, images=1` costs 2.", len_max = 256, len_min = 1, match_none = {
        { err = "must be a name with no comma or equals sign", pattern = "[,=]" },
      }, type = "string" } },
      { llm_tokens = { description = "Charges the tokens that a call to an LLM uses. `{}` charges 1 for each.", fields = {
        { currency = { description = "Makes the costs below prices for a million tokens. The limit is then in millionths of this currency.", match_any = { err = "must be a code of three capitals, such as USD", patterns = { "^[A-Z][A-Z][A-Z]$" } }, type = "string" } },
        { input = { between = { 0, 1000000 }, description = "What each token of the prompt costs.", type = "number" } },
        { cached_input = { between = { 0, 1000000 }, description = "What each token that the provider reads from its cache costs.", type = "number" } },
        { cache_write = { between = { 0, 1000000 }, description = "What each token that the provider writes to its cache costs.", type = "number" } },
        { output = { between = { 0, 1000000 }, description = "What each token of the answer or of reasoning costs.", type = "number" } },
        { models = { description = "Costs by model. The first entry that matches applies, or else the costs above. The model is the one that the reply names, or else the request.", elements = { fields = {
          { match = { description = "The model's name, in either case. `*` stands for any text.", len_max = 256, len_min = 1, required = true, type = "string" } },
          { input = { between = { 0, 1000000 }, description = "What each token of the prompt costs.", type = "number" } },
          { cached_input = { between = { 0, 1000000 }, description = "What each token that the provider reads from its cache costs.", type = "number" } },
          { cache_write = { between = { 0, 1000000 }, description = "What each token that the provider writes to its cache costs.", type = "number" } },
          { output = { between = { 0, 1000000 }, description = "What each token of the answer or of reasoning costs.", type = "number" } },
        }, required = false, type = "record" }, len_max = 256, len_min = 0, type = "array" } },
        { ask_for_usage = { description = "Adds `stream_options.include_usage` to a streamed OpenAI request, so that it is charged exactly. A client that did not ask for usage does not get it. Some upstreams refuse that field.", type = "boolean" } },
        { allow_websocket = { description = "Lets a WebSocket session through, at the cost of `reserve`. Otherwise it gets 426, since its tokens cannot be counted.", type = "boolean" } },
      }, required = false, type = "record" } },
    }, required = false, type = "record" } },
    { ban_seconds = { between = { 0, 31536000 }, description = "A client that uses this limit up is banned for this many seconds, on all nodes.", type = "integer" } },
    { notify_at = { description = "Percentages of this limit's longest window. The request that reaches one gets an audit record with `threshold`, once in each window over all nodes.", elements = { between = { 1, 100 }, type = "integer" }, len_max = 16, len_min = 0, type = "array" } },
  }, required = false, type = "record" }, len_max = 16, len_min = 0, type = "array" } },
  { timezone = { description = "The time zone, such as `Europe/Berlin`, at whose midnight each `period` turns, in every limit.", err = "must be an IANA time zone, such as Europe/Berlin or America/New_York", one_of = { "Africa/Abidjan", "Africa/Accra", "Africa/Addis_Ababa", "Africa/Algiers", "Africa/Asmara", "Africa/Asmera", "Africa/Bamako", "Africa/Bangui", "Africa/Banjul", "Africa/Bissau", "Africa/Blantyre", "Africa/Brazzaville", "Africa/Bujumbura", "Africa/Cairo", "Africa/Casablanca", "Africa/Ceuta", "Africa/Conakry", "Africa/Dakar", "Africa/Dar_es_Salaam", "Africa/Djibouti", "Africa/Douala", "Africa/El_Aaiun", "Africa/Freetown", "Africa/Gaborone", "Africa/Harare", "Africa/Johannesburg", "Africa/Juba", "Africa/Kampala", "Africa/Khartoum", "Africa/Kigali", "Africa/Kinshasa", "Africa/Lagos", "Africa/Libreville", "Africa/Lome", "Africa/Luanda", "Africa/Lubumbashi", "Africa/Lusaka", "Africa/Malabo", "Africa/Maputo", "Africa/Maseru", "Africa/Mbabane", "Africa/Mogadishu", "Africa/Monrovia", "Africa/Nairobi", "Africa/Ndjamena", "Africa/Niamey", "Africa/Nouakchott", "Africa/Ouagadougou", "Africa/Porto-Novo", "Africa/Sao_Tome", "Africa/Timbuktu", "Africa/Tripoli", "Africa/Tunis", "Africa/Windhoek", "America/Adak", "America/Anchorage", "America/Anguilla", "America/Antigua", "America/Araguaina", "America/Argentina/Buenos_Aires", "America/Argentina/Catamarca", "America/Argentina/ComodRivadavia", "America/Argentina/Cordoba", "America/Argentina/Jujuy", "America/Argentina/La_Rioja", "America/Argentina/Mendoza", "America/Argentina/Rio_Gallegos", "America/Argentina/Salta", "America/Argentina/San_Juan", "America/Argentina/San_Luis", "America/Argentina/Tucuman", "America/Argentina/Ushuaia", "America/Aruba", "America/Asuncion", "America/Atikokan", "America/Atka", "America/Bahia", "America/Bahia_Banderas", "America/Barbados", "America/Belem", "America/Belize", "America/Blanc-Sablon", "America/Boa_Vista", "America/Bogota", "America/Boise", "America/Buenos_Aires", "America/Cambridge_Bay", "America/Campo_Grande", "America/Cancun", "America/Caracas", "America/Catamarca", "America/Cayenne", "America/Cayman", "America/Chicago", "America/Chihuahua", "America/Ciudad_Juarez", "America/Coral_Harbour", "America/Cordoba", "America/Costa_Rica", "America/Coyhaique", "America/Creston", "America/Cuiaba", "America/Curacao", "America/Danmarkshavn", "America/Dawson", "America/Dawson_Creek", "America/Denver", "America/Detroit", "America/Dominica", "America/Edmonton", "America/Eirunepe", "America/El_Salvador", "America/Ensenada", "America/Fort_Nelson", "America/Fort_Wayne", "America/Fortaleza", "America/Glace_Bay", "America/Godthab", "America/Goose_Bay", "America/Grand_Turk", "America/Grenada", "America/Guadeloupe", "America/Guatemala", "America/Guayaquil", "America/Guyana", "America/Halifax", "America/Havana", "America/Hermosillo", "America/Indiana/Indianapolis", "America/Indiana/Knox", "America/Indiana/Marengo", "America/Indiana/Petersburg", "America/Indiana/Tell_City", "America/Indiana/Vevay", "America/Indiana/Vincennes", "America/Indiana/Winamac", "America/Indianapolis", "America/Inuvik", "America/Iqaluit", "America/Jamaica", "America/Jujuy", "America/Juneau", "America/Kentucky/Louisville", "America/Kentucky/Monticello", "America/Knox_IN", "America/Kralendijk", "America/La_Paz", "America/Lima", "America/Los_Angeles", "America/Louisville", "America/Lower_Princes", "America/Maceio", "America/Managua", "America/Manaus", "America/Marigot", "America/Martinique", "America/Matamoros", "America/Mazatlan", "America/Mendoza", "America/Menominee", "America/Merida", "America/Metlakatla", "America/Mexico_City", "America/Miquelon", "America/Moncton", "America/Monterrey", "America/Montevideo", "America/Montreal", "America/Montserrat", "America/Nassau", "America/New_York", "America/Nipigon", "America/Nome", "America/Noronha", "America/North_Dakota/Beulah", "America/North_Dakota/Center", "America/North_Dakota/New_Salem", "America/Nuuk", "America/Ojinaga", "America/Panama", "America/Pangnirtung", "America/Paramaribo", "America/Phoenix", "America/Port-au-Prince", "America/Port_of_Spain", "America/Porto_Acre", "America/Porto_Velho", "America/Puerto_Rico", "America/Punta_Arenas", "America/Rainy_River", "America/Rankin_Inlet", "America/Recife", "America/Regina", "America/Resolute", "America/Rio_Branco", "America/Rosario", "America/Santa_Isabel", "America/Santarem", "America/Santiago", "America/Santo_Domingo", "America/Sao_Paulo", "America/Scoresbysund", "America/Shiprock", "America/Sitka", "America/St_Barthelemy", "America/St_Johns", "America/St_Kitts", "America/St_Lucia", "America/St_Thomas", "America/St_Vincent", "America/Swift_Current", "America/Tegucigalpa", "America/Thule", "America/Thunder_Bay", "America/Tijuana", "America/Toronto", "America/Tortola", "America/Vancouver", "America/Virgin", "America/Whitehorse", "America/Winnipeg", "America/Yakutat", "America/Yellowknife", "Antarctica/Casey", "Antarctica/Davis", "Antarctica/DumontDUrville", "Antarctica/Macquarie", "Antarctica/Mawson", "Antarctica/McMurdo", "Antarctica/Palmer", "Antarctica/Rothera", "Antarctica/South_Pole", "Antarctica/Syowa", "Antarctica/Troll", "Antarctica/Vostok", "Arctic/Longyearbyen", "Asia/Aden", "Asia/Almaty", "Asia/Amman", "Asia/Anadyr", "Asia/Aqtau", "Asia/Aqtobe", "Asia/Ashgabat", "Asia/Ashkhabad", "Asia/Atyrau", "Asia/Baghdad", "Asia/Bahrain", "Asia/Baku", "Asia/Bangkok", "Asia/Barnaul", "Asia/Beirut", "Asia/Bishkek", "Asia/Brunei", "Asia/Calcutta", "Asia/Chita", "Asia/Choibalsan", "Asia/Chongqing", "Asia/Chungking", "Asia/Colombo", "Asia/Dacca", "Asia/Damascus", "Asia/Dhaka", "Asia/Dili", "Asia/Dubai", "Asia/Dushanbe", "Asia/Famagusta", "Asia/Gaza", "Asia/Harbin", "Asia/Hebron", "Asia/Ho_Chi_Minh", "Asia/Hong_Kong", "Asia/Hovd", "Asia/Irkutsk", "Asia/Istanbul", "Asia/Jakarta", "Asia/Jayapura", "Asia/Jerusalem", "Asia/Kabul", "Asia/Kamchatka", "Asia/Karachi", "Asia/Kashgar", "Asia/Kathmandu", "Asia/Katmandu", "Asia/Khandyga", "Asia/Kolkata", "Asia/Krasnoyarsk", "Asia/Kuala_Lumpur", "Asia/Kuching", "Asia/Kuwait", "Asia/Macao", "Asia/Macau", "Asia/Magadan", "Asia/Makassar", "Asia/Manila", "Asia/Muscat", "Asia/Nicosia", "Asia/Novokuznetsk", "Asia/Novosibirsk", "Asia/Omsk", "Asia/Oral", "Asia/Phnom_Penh", "Asia/Pontianak", "Asia/Pyongyang", "Asia/Qatar", "Asia/Qostanay", "Asia/Qyzylorda", "Asia/Rangoon", "Asia/Riyadh", "Asia/Saigon", "Asia/Sakhalin", "Asia/Samarkand", "Asia/Seoul", "Asia/Shanghai", "Asia/Singapore", "Asia/Srednekolymsk", "Asia/Taipei", "Asia/Tashkent", "Asia/Tbilisi", "Asia/Tehran", "Asia/Tel_Aviv", "Asia/Thimbu", "Asia/Thimphu", "Asia/Tokyo", "Asia/Tomsk", "Asia/Ujung_Pandang", "Asia/Ulaanbaatar", "Asia/Ulan_Bator", "Asia/Urumqi", "Asia/Ust-Nera", "Asia/Vientiane", "Asia/Vladivostok", "Asia/Yakutsk", "Asia/Yangon", "Asia/Yekaterinburg", "Asia/Yerevan", "Atlantic/Azores", "Atlantic/Bermuda", "Atlantic/Canary", "Atlantic/Cape_Verde", "Atlantic/Faeroe", "Atlantic/Faroe", "Atlantic/Jan_Mayen", "Atlantic/Madeira", "Atlantic/Reykjavik", "Atlantic/South_Georgia", "Atlantic/St_Helena", "Atlantic/Stanley", "Australia/ACT", "Australia/Adelaide", "Australia/Brisbane", "Australia/Broken_Hill", "Australia/Canberra", "Australia/Currie", "Australia/Darwin", "Australia/Eucla", "Australia/Hobart", "Australia/LHI", "Australia/Lindeman", "Australia/Lord_Howe", "Australia/Melbourne", "Australia/NSW", "Australia/North", "Australia/Perth", "Australia/Queensland", "Australia/South", "Australia/Sydney", "Australia/Tasmania", "Australia/Victoria", "Australia/West", "Australia/Yancowinna", "Brazil/Acre", "Brazil/DeNoronha", "Brazil/East", "Brazil/West", "CET", "CST6CDT", "Canada/Atlantic", "Canada/Central", "Canada/Eastern", "Canada/Mountain", "Canada/Newfoundland", "Canada/Pacific", "Canada/Saskatchewan", "Canada/Yukon", "Chile/Continental", "Chile/EasterIsland", "Cuba", "EET", "EST", "EST5EDT", "Egypt", "Eire", "Etc/GMT", "Etc/GMT+0", "Etc/GMT+1", "Etc/GMT+10", "Etc/GMT+11", "Etc/GMT+12", "Etc/GMT+2", "Etc/GMT+3", "Etc/GMT+4", "Etc/GMT+5", "Etc/GMT+6", "Etc/GMT+7", "Etc/GMT+8", "Etc/GMT+9", "Etc/GMT-0", "Etc/GMT-1", "Etc/GMT-10", "Etc/GMT-11", "Etc/GMT-12", "Etc/GMT-13", "Etc/GMT-14", "Etc/GMT-2", "Etc/GMT-3", "Etc/GMT-4", "Etc/GMT-5", "Etc/GMT-6", "Etc/GMT-7", "Etc/GMT-8", "Etc/GMT-9", "Etc/GMT0", "Etc/Greenwich", "Etc/UCT", "Etc/UTC", "Etc/Universal", "Etc/Zulu", "Europe/Amsterdam", "Europe/Andorra", "Europe/Astrakhan", "Europe/Athens", "Europe/Belfast", "Europe/Belgrade", "Europe/Berlin", "Europe/Bratislava", "Europe/Brussels", "Europe/Bucharest", "Europe/Budapest", "Europe/Busingen", "Europe/Chisinau", "Europe/Copenhagen", "Europe/Dublin", "Europe/Gibraltar", "Europe/Guernsey", "Europe/Helsinki", "Europe/Isle_of_Man", "Europe/Istanbul", "Europe/Jersey", "Europe/Kaliningrad", "Europe/Kiev", "Europe/Kirov", "Europe/Kyiv", "Europe/Lisbon", "Europe/Ljubljana", "Europe/London", "Europe/Luxembourg", "Europe/Madrid", "Europe/Malta", "Europe/Mariehamn", "Europe/Minsk", "Europe/Monaco", "Europe/Moscow", "Europe/Nicosia", "Europe/Oslo", "Europe/Paris", "Europe/Podgorica", "Europe/Prague", "Europe/Riga", "Europe/Rome", "Europe/Samara", "Europe/San_Marino", "Europe/Sarajevo", "Europe/Saratov", "Europe/Simferopol", "Europe/Skopje", "Europe/Sofia", "Europe/Stockholm", "Europe/Tallinn", "Europe/Tirane", "Europe/Tiraspol", "Europe/Ulyanovsk", "Europe/Uzhgorod", "Europe/Vaduz", "Europe/Vatican", "Europe/Vienna", "Europe/Vilnius", "Europe/Volgograd", "Europe/Warsaw", "Europe/Zagreb", "Europe/Zaporozhye", "Europe/Zurich", "Factory", "GB", "GB-Eire", "GMT", "GMT+0", "GMT-0", "GMT0", "Greenwich", "HST", "Hongkong", "Iceland", "Indian/Antananarivo", "Indian/Chagos", "Indian/Christmas", "Indian/Cocos", "Indian/Comoro", "Indian/Kerguelen", "Indian/Mahe", "Indian/Maldives", "Indian/Mauritius", "Indian/Mayotte", "Indian/Reunion", "Iran", "Israel", "Jamaica", "Japan", "Kwajalein", "Libya", "MET", "MST", "MST7MDT", "Mexico/BajaNorte", "Mexico/BajaSur", "Mexico/General", "NZ", "NZ-CHAT", "Navajo", "PRC", "PST8PDT", "Pacific/Apia", "Pacific/Auckland", "Pacific/Bougainville", "Pacific/Chatham", "Pacific/Chuuk", "Pacific/Easter", "Pacific/Efate", "Pacific/Enderbury", "Pacific/Fakaofo", "Pacific/Fiji", "Pacific/Funafuti", "Pacific/Galapagos", "Pacific/Gambier", "Pacific/Guadalcanal", "Pacific/Guam", "Pacific/Honolulu", "Pacific/Johnston", "Pacific/Kanton", "Pacific/Kiritimati", "Pacific/Kosrae", "Pacific/Kwajalein", "Pacific/Majuro", "Pacific/Marquesas", "Pacific/Midway", "Pacific/Nauru", "Pacific/Niue", "Pacific/Norfolk", "Pacific/Noumea", "Pacific/Pago_Pago", "Pacific/Palau", "Pacific/Pitcairn", "Pacific/Pohnpei", "Pacific/Ponape", "Pacific/Port_Moresby", "Pacific/Rarotonga", "Pacific/Saipan", "Pacific/Samoa", "Pacific/Tahiti", "Pacific/Tarawa", "Pacific/Tongatapu", "Pacific/Truk", "Pacific/Wake", "Pacific/Wallis", "Pacific/Yap", "Poland", "Portugal", "ROC", "ROK", "Singapore", "Turkey", "UCT", "US/Alaska", "US/Aleutian", "US/Arizona", "US/Central", "US/East-Indiana", "US/Eastern", "US/Hawaii", "US/Indiana-Starke", "US/Michigan", "US/Mountain", "US/Pacific", "US/Samoa", "UTC", "Universal", "W-SU", "WET", "Zulu" }, type = "string" } },
  { on_missing_identifier = { default = "ip", description = "What happens to a request that lacks the identifier. `ip` counts it by its credential, or by its address if it has none. `reject` answers 403.", one_of = { "ip", "reject" }, type = "string" } },
  { usage_path = { description = "A request to this path gets the caller's limits and usage as JSON, at no cost. The path must belong to a route that this instance applies to.", len_max = 2048, len_min = 1, match_any = { err = "must be a path that starts with /", patterns = { "^/" } }, match_none = {
    { err = "must be a path with no query, //, /./ or /../", pattern = "[?#]" },
    { err = "must be a path with no query, //, /./ or /../", pattern = "//" },
    { err = "must be a path with no query, //, /./ or /../", pattern = "/[.][.]?/" },
  }, type = "string" } },
  { bypass = { description = "Requests that are neither counted nor limited. Any one match is enough.", entity_checks = {
    { conditional = { if_field = "header_name", if_match = { required = true }, then_err = "header_name needs header_value, the secret that the header must carry", then_field = "header_value", then_match = { ne = null } } },
    { conditional = { if_field = "header_value", if_match = { required = true }, then_err = "header_value needs header_name, the header that carries it", then_field = "header_name", then_match = { ne = null } } },
  }, fields = {
    { ips = { description = "Requests from these addresses. Kong believes `X-Forwarded-For` only from its `trusted_ips`.", elements = { len_max = 64, len_min = 1, match_any = { err = "must be an IP address or CIDR range", patterns = { "^[0-9]+[.][0-9]+[.][0-9]+[.][0-9]+$", "^[0-9]+[.][0-9]+[.][0-9]+[.][0-9]+/[0-9]+$", "^[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*$", "^[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*/[0-9]+$" } }, match_none = {
      { err = "must be an IP address or CIDR range, with each number in range and no leading zeros", pattern = "^[0-9.]*25[6-9][0-9./]*$" },
      { err = "must be an IP address or CIDR range, with each number in range and no leading zeros", pattern = "^[0-9.]*2[6-9][0-9][0-9./]*$" },
      { err = "must be an IP address or CIDR range, with each number in range and no leading zeros", pattern = "^[0-9.]*[3-9][0-9][0-9][0-9./]*$" },
      { err = "must be an IP address or CIDR range, with each number in range and no leading zeros", pattern = "^[0-9.]*[0-9][0-9][0-9][0-9][0-9./]*$" },
      { err = "must be an IP address or CIDR range, with each number in range and no leading zeros", pattern = "^0[0-9]+[.]" },
      { err = "must be an IP address or CIDR range, with each number in range and no leading zeros", pattern = "[./]0[0-9]" },
      { err = "must be an IP address or CIDR range, with each number in range and no leading zeros", pattern = "^[0-9.]+/3[3-9]$" },
      { err = "must be an IP address or CIDR range, with each number in range and no leading zeros", pattern = "^[0-9.]+/[4-9][0-9]$" },
      { err = "must be an IP address or CIDR range, with each number in range and no leading zeros", pattern = "^[0-9.]+/[0-9][0-9][0-9]" },
      { err = "must be an IP address or CIDR range, with each number in range and no leading zeros", pattern = "/129$" },
      { err = "must be an IP address or CIDR range, with each number in range and no leading zeros", pattern = "/1[3-9][0-9]$" },
      { err = "must be an IP address or CIDR range, with each number in range and no leading zeros", pattern = "/[2-9][0-9][0-9]$" },
      { err = "must be an IP address or CIDR range, with each number in range and no leading zeros", pattern = "/[0-9][0-9][0-9][0-9]" },
    }, type = "string" }, len_max = 1024, len_min = 0, type = "array" } },
    { groups = { description = "Consumers tagged `group:NAME` with one of these names.", elements = { len_max = 256, len_min = 1, match_none = {
      { err = "must be a group's name, without group: before it and with no comma or slash", pattern = "^group:" },
      { err = "must be a group's name, without group: before it and with no comma or slash", pattern = "[,/]" },
    }, type = "string" }, len_max = 256, len_min = 0, type = "array" } },
    { header_name = { description = "Requests that carry `header_value` in this header. The upstream never sees the header.", len_max = 256, len_min = 1, match_any = { err = "must be a header name", patterns = { "^[A-Za-z0-9%%!#$&'*+.^_`|~-]+$" } }, type = "string" } },
    { header_value = { description = "The secret in that header. A reference that does not resolve matches no request.", len_max = 8192, len_min = 1, referenceable = true, type = "string" } },
  }, required = false, type = "record" } },
  { throttling = { description = "Holds a request that is over the limit and tries it again, instead of refusing it at once.", fields = {
    { enabled = { default = false, description = "Turns throttling on.", type = "boolean" } },
    { interval = { between = { 0.01, 1000000 }, default = 5, description = "Seconds between tries.", err = "must be from 0.01 to 1000000 seconds", type = "number" } },
    { retry_times = { between = { 1, 1000000 }, default = 3, description = "How many times a request is tried again before it is refused.", type = "integer" } },
    { queue_limit = { between = { 1, 1000000 }, default = 5, description = "The most requests held for one counter on each node. Any more are refused at once.", type = "integer" } },
  }, required = false, type = "record" } },
  { dry_run = { default = false, description = "The plugin counts, writes audit records and sets headers, but never refuses or delays a request.", type = "boolean" } },
  { namespace = { description = "Names the instance's counters. Instances with the same namespace share them. Set it to keep the counts when you delete and re-add the plugin, or to use `limit:` tags.", len_max = 256, len_min = 1, type = "string" } },
  { strategy = { description = "`redis` shares the counts between all nodes. `local` counts on each node by itself.", err = "must be local or redis; cluster means counting in Kong's Postgres, which this plugin cannot do, so use redis", one_of = { "local", "redis" }, type = "string" } },
  { sync_rate = { between = { -1, 3600 }, description = "With -1 or 0, each request asks Redis, so the limit is exact. With 0.02 or more, each node counts by itself, and sends its counts to Redis at least once in that many seconds.", err = "must be -1 or 0 (synchronous), or from 0.02 to 3600 seconds (batched)", type = "number" } },
  { max_overshoot = { between = { 0, 1000 }, default = 0.05, description = "With a positive `sync_rate`, how far all nodes together may exceed a limit. With 0.05, a limit of 1000 admits at most 1050. With a larger value, fewer requests wait for Redis.", type = "number" } },
  { disable_penalty = { default = true, description = "With `false`, refused requests count in `sliding` windows too, so a client that keeps retrying stays refused.", type = "boolean" } },
  { fallback = { default = "local", description = "What each node does while Redis is unreachable. `local` may admit all that was left of the limit, `share` only this node's share of that, and `allow` everything.", one_of = { "local", "share", "allow" }, type = "string" } },
  { fault_tolerant = { default = true, description = "While Redis is unreachable, `true` lets `fallback` decide and `false` answers 503 with `Retry-After`.", type = "boolean" } },
  { redis = { description = "How to reach Redis. If several kinds of address are set, Cluster is used first, then Sentinel, then `host`.", entity_checks = {
    { conditional = { if_field = "sentinel_nodes", if_match = { len_max = 256, len_min = 1, required = true }, then_err = "sentinel_nodes needs sentinel_master, the name by which the Sentinels know the primary", then_field = "sentinel_master", then_match = { ne = null } } },
    { conditional = { if_field = "sentinel_addresses", if_match = { len_max = 256, len_min = 1, required = true }, then_err = "sentinel_addresses needs sentinel_master, the name by which the Sentinels know the primary", then_field = "sentinel_master", then_match = { ne = null } } },
    { conditional_at_least_one_of = { if_field = "sentinel_master", if_match = { required = true }, then_at_least_one_of = { "sentinel_nodes", "sentinel_addresses" }, then_err = "sentinel_master needs sentinel_nodes or sentinel_addresses" } },
  }, fields = {
    { host = { description = "The address of a single server or a proxy.", len_max = 253, len_min = 1, match_any = { err = "must be a host name or IP address, with no scheme or port", patterns = { "^[A-Za-z0-9._-]+$", "^[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*$", "^[[][0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*[]]$" } }, referenceable = true, type = "string" } },
    { port = { between = { 1, 65535 }, default = 6379, description = "The port that goes with `host`. It cannot be a vault reference, because Kong resolves those only in strings.", type = "integer" } },
    { database = { between = { 0, 2147483646 }, default = 0, description = "The database to select. Cluster and proxies have only one, so there the number becomes part of each key.", type = "integer" } },
    { username = { description = "The ACL user to log in as.", len_max = 8192, len_min = 0, referenceable = true, type = "string" } },
    { password = { description = "That user's password, or the server's `requirepass`.", len_max = 8192, len_min = 0, referenceable = true, type = "string" } },
    { credentials = { description = "A subdirectory of the plugin server's `RATE_LIMITING_REDIS_CREDENTIALS_DIR` that holds a password or a client certificate. Its files can change without a restart. Its file `hosts` must list each address in this record.", len_max = 64, len_min = 1, match_any = { err = "must be a directory's name, such as payments, and not a path", patterns = { "^[A-Za-z0-9][A-Za-z0-9._-]*$" } }, type = "string" } },
    { ssl = { default = false, description = "Connect with TLS.", type = "boolean" } },
    { ssl_verify = { default = true, description = "Verify the server's certificate against the plugin server's trusted roots, which `SSL_CERT_FILE` can replace.", type = "boolean" } },
    { server_name = { description = "The name to send as SNI and to verify.", len_max = 253, len_min = 1, match_any = { err = "must be a host name or IP address, with no scheme or port", patterns = { "^[A-Za-z0-9._-]+$", "^[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*$", "^[[][0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*[]]$" } }, referenceable = true, type = "string" } },
    { timeout = { between = { 0, 2147483646 }, description = "The default for the next three timeouts, in milliseconds. A request waits for Redis no longer than the longest of the three. More than 20000 is read as 20000.", type = "integer" } },
    { connect_timeout = { between = { 0, 2147483646 }, description = "Milliseconds to open a connection.", type = "integer" } },
    { send_timeout = { between = { 0, 2147483646 }, description = "Milliseconds to send a call.", type = "integer" } },
    { read_timeout = { between = { 0, 2147483646 }, description = "Milliseconds to wait for a reply. Replies that keep taking over a quarter of this, and over 500 ms, count as an outage.", type = "integer" } },
    { keepalive_pool_size = { between = { 1, 2147483646 }, default = 256, description = "The most connections to each server. Calls are pipelined, so few are ever opened.", type = "integer" } },
    { keepalive_backlog = { between = { 0, 2147483646 }, description = "Accepted and unused.", type = "integer" } },
    { connection_is_proxied = { default = false, description = "Set this if `host` is a proxy, or a managed service that spreads keys over several shards behind one address.", type = "boolean" } },
    { redis_proxy_type = { description = "Setting it is the same as `connection_is_proxied: true`.", one_of = { "envoy_v1.31" }, type = "string" } },
    { sentinel_master = { description = "The name by which the Sentinels know the primary.", len_max = 256, len_min = 1, type = "string" } },
    { sentinel_nodes = { description = "The Sentinels, each as `{host, port}`. The port is 6379 unless given.", elements = { fields = {
      { host = { len_max = 253, len_min = 1, match_any = { err = "must be a host name or IP address, with no scheme or port", patterns = { "^[A-Za-z0-9._-]+$", "^[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*$", "^[[][0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*[]]$" } }, required = true, type = "string" } },
      { port = { between = { 1, 65535 }, default = 6379, type = "integer" } },
    }, required = false, type = "record" }, len_max = 256, len_min = 0, type = "array" } },
    { sentinel_addresses = { description = "The older spelling of `sentinel_nodes`, used if that is unset.", elements = { len_max = 260, len_min = 1, match_any = { err = "must be host:port", patterns = { "^[A-Za-z0-9._-]+:[0-9]+$", "^[[][0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*[]]:[0-9]+$" } }, match_none = {
      { err = "must be host:port with a port from 1 to 65535", pattern = ":0[0-9]*$" },
      { err = "must be host:port with a port from 1 to 65535", pattern = ":6553[6-9]$" },
      { err = "must be host:port with a port from 1 to 65535", pattern = ":655[4-9][0-9]$" },
      { err = "must be host:port with a port from 1 to 65535", pattern = ":65[6-9][0-9][0-9]$" },
      { err = "must be host:port with a port from 1 to 65535", pattern = ":6[6-9][0-9][0-9][0-9]$" },
      { err = "must be host:port with a port from 1 to 65535", pattern = ":[7-9][0-9][0-9][0-9][0-9]$" },
      { err = "must be host:port with a port from 1 to 65535", pattern = ":[0-9]+[0-9][0-9][0-9][0-9][0-9]$" },
    }, type = "string" }, len_max = 256, len_min = 0, type = "array" } },
    { sentinel_username = { description = "The ACL user on the Sentinels.", len_max = 8192, len_min = 0, referenceable = true, type = "string" } },
    { sentinel_password = { description = "The password on the Sentinels.", len_max = 8192, len_min = 0, referenceable = true, type = "string" } },
    { sentinel_role = { description = "Accepted and unused: counting writes, so it always goes to the primary.", one_of = { "master", "slave", "any" }, type = "string" } },
    { cluster_nodes = { description = "Some nodes of a Redis Cluster, each as `{ip, port}`. `ip` may be a host name, and the port is 6379 unless given.", elements = { fields = {
      { ip = { len_max = 253, len_min = 1, match_any = { err = "must be a host name or IP address, with no scheme or port", patterns = { "^[A-Za-z0-9._-]+$", "^[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*$", "^[[][0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*[]]$" } }, required = true, type = "string" } },
      { port = { between = { 1, 65535 }, default = 6379, type = "integer" } },
    }, required = false, type = "record" }, len_max = 256, len_min = 0, type = "array" } },
    { cluster_addresses = { description = "The older spelling of `cluster_nodes`, used if that is unset.", elements = { len_max = 260, len_min = 1, match_any = { err = "must be host:port", patterns = { "^[A-Za-z0-9._-]+:[0-9]+$", "^[[][0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*[]]:[0-9]+$" } }, match_none = {
      { err = "must be host:port with a port from 1 to 65535", pattern = ":0[0-9]*$" },
      { err = "must be host:port with a port from 1 to 65535", pattern = ":6553[6-9]$" },
      { err = "must be host:port with a port from 1 to 65535", pattern = ":655[4-9][0-9]$" },
      { err = "must be host:port with a port from 1 to 65535", pattern = ":65[6-9][0-9][0-9]$" },
      { err = "must be host:port with a port from 1 to 65535", pattern = ":6[6-9][0-9][0-9][0-9]$" },
      { err = "must be host:port with a port from 1 to 65535", pattern = ":[7-9][0-9][0-9][0-9][0-9]$" },
      { err = "must be host:port with a port from 1 to 65535", pattern = ":[0-9]+[0-9][0-9][0-9][0-9][0-9]$" },
    }, type = "string" }, len_max = 256, len_min = 0, type = "array" } },
    { cluster_max_redirections = { between = { 0, 1000 }, default = 5, description = "How many `MOVED` or `ASK` redirections one call follows. With 0 it follows none.", type = "integer" } },
    { cloud_authentication = { description = "Accepted only without an `auth_provider`. To log in with a cloud provider's token, keep it in a file that `credentials` names.", fields = {
      { auth_provider = { eq = null, err = "logging in through a cloud provider's IAM is not supported: remove cloud_authentication and set redis.username and redis.password, or redis.credentials for a token in a file", type = "string" } },
      { aws_is_serverless = { type = "boolean" } },
      { aws_access_key_id = { len_max = 8192, len_min = 0, type = "string" } },
      { aws_assume_role_arn = { len_max = 8192, len_min = 0, type = "string" } },
      { aws_cache_name = { len_max = 8192, len_min = 0, type = "string" } },
      { aws_region = { len_max = 8192, len_min = 0, type = "string" } },
      { aws_role_session_name = { len_max = 8192, len_min = 0, type = "string" } },
      { aws_secret_access_key = { len_max = 8192, len_min = 0, type = "string" } },
      { azure_client_id = { len_max = 8192, len_min = 0, type = "string" } },
      { azure_client_secret = { len_max = 8192, len_min = 0, type = "string" } },
      { azure_tenant_id = { len_max = 8192, len_min = 0, type = "string" } },
      { gcp_service_account_json = { len_max = 8192, len_min = 0, type = "string" } },
    }, required = false, type = "record" } },
  }, required = false, type = "record" } },
  { header_styles = { default = { "kong" }, description = "The response headers to send. `kong`: `RateLimit-Remaining`, `X-RateLimit-Remaining-Minute` and the like. `epoch`: `X-RateLimit-Remaining`, `X-RateLimit-Reset-60` and the like, with resets in Unix time. `ietf`: `RateLimit` and `RateLimit-Policy`.", elements = { one_of = { "kong", "epoch", "ietf" }, type = "string" }, len_max = 3, len_min = 1, type = "array" } },
  { hide_client_headers = { default = false, description = "Sends none of the headers in `header_styles`. A refusal still carries `Retry-After`.", type = "boolean" } },
  { retry_after_jitter_max = { between = { 0, 86400 }, default = 0, description = "Up to this many seconds are added to `Retry-After` at random, so that refused clients do not return together.", type = "integer" } },
  { error_code = { between = { 200, 599 }, default = 429, description = "The status of a refusal.", type = "integer" } },
  { error_message = { default = "API rate limit exceeded", description = "The `message` in a refusal's body.", len_max = 4096, len_min = 1, type = "string" } },
  { enforce_consumer_groups = { default = false, description = "Accepted so that a config of rate-limiting-advanced loads. `true` requires `group_limits`, which apply with or without it.", type = "boolean" } },
  { consumer_groups = { description = "Accepted and unused. Put each group and its limits in `group_limits`.", elements = { len_max = 256, len_min = 1, type = "string" }, len_max = 1024, len_min = 0, type = "array" } },
  { dictionary_name = { description = "Accepted and unused.", len_max = 256, len_min = 1, type = "string" } },
  { lock_dictionary_name = { description = "Accepted and unused.", len_max = 256, len_min = 1, type = "string" } },
}, required = true, type = "record" }

-- Each function below reports whether the record r has a mistake that Kong's own validators cannot see.

local function any(list, f)
  for i, entry in ipairs(list) do
    if f(entry, i) then return true end
  end
  return false
end

local function address_is_malformed(r)
  local function count_groups(text)
    local count = 0
    for group in (text == "" and "" or text .. ":"):gmatch("([^:]*):") do
      count = count + (group:find("^%x%x?%x?%x?$") and 1 or math.huge)
    end
    return count
  end
  return any(r.ips, function(entry)
    local address = entry:match("^[^/]*")
    if not address:find(":") then return false end
    local head, a, b, c, d = address:match("^(.*:)(%d+)%.(%d+)%.(%d+)%.(%d+)$")
    if head then
      local function is_wrong(byte) return tonumber(byte) > 255 or byte:find("^0.") end
      if any({ a, b, c, d }, is_wrong) then return true end
      address = head .. "0:0"
    end
    local left, right = address:match("^(.-)::(.*)$")
    if left then return count_groups(left) + count_groups(right) > 7 end
    return count_groups(address) ~= 8
  end)
end

local function cost_never_fits(r)
  local function overflows(v, parent, units)
    local algorithm = v.period and "fixed" or v.window_type or parent.window_type
    local sizes = v.window_size or not v.period and parent.window_size or { true }
    return (v.overage or parent.overage or 0) == 0 and any(v.limit, function(capacity, i)
      local burst = v.burst_size and v.burst_size[i] or 0
      if capacity == 0 or not sizes[i] then return false end
      if algorithm == "leaky_bucket" then return units > burst + 1 end
      if algorithm == "token_bucket" and burst > 0 then return units > burst end
      return units > capacity
    end)
  end
  return overflows(r, r, r.cost)
end

local function expression_has_no_window(r)
  return #(r.expressions.limit or {}) > #r.limit
end

local function group_cannot_have_overage(r)
  local algorithm = r.period and "fixed" or r.window_type or r.parent.window_type
  return r.overage ~= 0 and algorithm ~= "fixed" and algorithm ~= "sliding"
end

local function group_cannot_settle(r)
  return any(r.group_limits or {}, function(group)
    return group.window_type == "sliding_log" or group.window_type == "leaky_bucket"
  end)
end

local function group_is_no_bucket(r)
  return r.period ~= nil or not (r.window_type or r.parent.window_type):find("_bucket$")
end

local function group_lacks_sizes(r)
  return #r.limit ~= #(r.window_size or not r.period and r.parent.window_size or { true })
end

local function group_overflows_log(r)
  return not r.period and (r.window_type or r.parent.window_type) == "sliding_log"
    and any(r.limit, function(limit) return limit > 10000 end)
end

local function limit_cannot_settle(r)
  return r.window_type == "sliding_log" or r.window_type == "leaky_bucket"
end

local function name_is_repeated(r)
  return any(r.earlier, function(rule) return rule.name == r.name end)
end

local function reply_cost_has_no_reply(r)
  return (r.expressions.reply_cost or "") ~= "" and r.on_reply == nil
end

local function reserve_never_fits(r)
  local function overflows(v, parent, units)
    local algorithm = v.period and "fixed" or v.window_type or parent.window_type
    local sizes = v.window_size or not v.period and parent.window_size or { true }
    return (v.overage or parent.overage or 0) == 0 and any(v.limit, function(capacity, i)
      local burst = v.burst_size and v.burst_size[i] or 0
      if capacity == 0 or not sizes[i] then return false end
      if algorithm == "leaky_bucket" then return units > burst + 1 end
      if algorithm == "token_bucket" and burst > 0 then return units > burst end
      return units > capacity
    end)
  end
  return overflows(r, r, r.on_reply.reserve or 0)
end

local function reserve_never_fits_a_group(r)
  local function overflows(v, parent, units)
    local algorithm = v.period and "fixed" or v.window_type or parent.window_type
    local sizes = v.window_size or not v.period and parent.window_size or { true }
    return (v.overage or parent.overage or 0) == 0 and any(v.limit, function(capacity, i)
      local burst = v.burst_size and v.burst_size[i] or 0
      if capacity == 0 or not sizes[i] then return false end
      if algorithm == "leaky_bucket" then return units > burst + 1 end
      if algorithm == "token_bucket" and burst > 0 then return units > burst end
      return units > capacity
    end)
  end
  return any(r.group_limits or {}, function(group) return overflows(group, r, r.on_reply.reserve or 0) end)
end

local function secret_has_no_header(r)
  return r.header_name == nil
end

local function size_is_repeated(r)
  return any(r.window_size, function(size, i)
    return any(r.window_size, function(other, j) return other == size and j < i end)
  end)
end

local function status_closes_connection(r)
  return r.error_code == 408 or r.error_code == 444 or r.error_code == 499
end

local function verified_header_is_no_identifier(r)
  local names = r.compound_identifier or {}
  if #names == 0 then names = { r.limit_by or r.identifier } end
  return r.verify_header and not any(names, function(name) return name == "header" end)
end

local mistakes = {
  ["config.bypass.header_value"] = {
    { err = "needs header_name, the header that carries it", test = secret_has_no_header },
  },
  ["config.bypass.ips"] = {
    { err = "has a malformed IPv6 address: correct or remove it", test = address_is_malformed },
  },
  ["config.cost"] = {
    { err = "is more than one of the windows admits at once, so no request could pass: lower it, or raise limit or burst_size (a leaky_bucket admits burst_size + 1 at once)", test = cost_never_fits },
  },
  ["config.error_code"] = {
    { err = "must not be 408, 444 or 499, with which nginx closes the connection and sends no response", test = status_closes_connection },
  },
  ["config.expressions"] = {
    { err = "its limit has more entries than the field limit, which has one for each window", test = expression_has_no_window },
    { err = "its reply_cost needs on_reply in the same limit: add on_reply: {}", test = reply_cost_has_no_reply },
  },
  ["config.group_limits.burst_size"] = {
    { err = "needs window_type token_bucket or leaky_bucket, in this group or in its limit", test = group_is_no_bucket },
  },
  ["config.group_limits.limit"] = {
    { err = "with window_type sliding_log a limit is at most 10000: use sliding or token_bucket above that", test = group_overflows_log },
    { err = "must have an entry for each window of its limit, or else a window_size or period of its own", test = group_lacks_sizes },
  },
  ["config.group_limits.overage"] = {
    { err = "overage needs a period, or window_type fixed or sliding", test = group_cannot_have_overage },
  },
  ["config.group_limits.window_size"] = {
    { err = "has one size twice: keep the window with the lower limit", test = size_is_repeated },
  },
  ["config.on_reply"] = {
    { err = "needs window_type sliding, fixed or token_bucket, since the others cannot correct a charge", test = limit_cannot_settle },
    { err = "its reserve is more than one of the windows admits at once, so no request could pass: lower it, or raise limit or burst_size", test = reserve_never_fits },
    { err = "each entry of group_limits needs window_type sliding, fixed or token_bucket, since the others cannot correct a charge", test = group_cannot_settle },
    { err = "its reserve is more than one of the windows admits at once, so no request could pass: lower it, or raise limit or burst_size in group_limits", test = reserve_never_fits_a_group },
  },
  ["config.rules.cost"] = {
    { err = "is more than one of the windows admits at once, so no request could pass: lower it, or raise limit or burst_size (a leaky_bucket admits burst_size + 1 at once)", test = cost_never_fits },
  },
  ["config.rules.error_code"] = {
    { err = "must not be 408, 444 or 499, with which nginx closes the connection and sends no response", test = status_closes_connection },
  },
  ["config.rules.expressions"] = {
    { err = "its limit has more entries than the field limit, which has one for each window", test = expression_has_no_window },
    { err = "its reply_cost needs on_reply in the same limit: add on_reply: {}", test = reply_cost_has_no_reply },
  },
  ["config.rules.group_limits.burst_size"] = {
    { err = "needs window_type token_bucket or leaky_bucket, in this group or in its limit", test = group_is_no_bucket },
  },
  ["config.rules.group_limits.limit"] = {
    { err = "with window_type sliding_log a limit is at most 10000: use sliding or token_bucket above that", test = group_overflows_log },
    { err = "must have an entry for each window of its limit, or else a window_size or period of its own", test = group_lacks_sizes },
  },
  ["config.rules.group_limits.overage"] = {
    { err = "overage needs a period, or window_type fixed or sliding", test = group_cannot_have_overage },
  },
  ["config.rules.group_limits.window_size"] = {
    { err = "has one size twice: keep the window with the lower limit", test = size_is_repeated },
  },
  ["config.rules.name"] = {
    { err = "an earlier rule has the same name: give each rule its own", test = name_is_repeated },
  },
  ["config.rules.on_reply"] = {
    { err = "needs window_type sliding, fixed or token_bucket, since the others cannot correct a charge", test = limit_cannot_settle },
    { err = "its reserve is more than one of the windows admits at once, so no request could pass: lower it, or raise limit or burst_size", test = reserve_never_fits },
    { err = "each entry of group_limits needs window_type sliding, fixed or token_bucket, since the others cannot correct a charge", test = group_cannot_settle },
    { err = "its reserve is more than one of the windows admits at once, so no request could pass: lower it, or raise limit or burst_size in group_limits", test = reserve_never_fits_a_group },
  },
  ["config.rules.verify_header"] = {
    { err = "needs header as the identifier, or as part of compound_identifier", test = verified_header_is_no_identifier },
  },
  ["config.rules.window_size"] = {
    { err = "has one size twice: keep the window with the lower limit", test = size_is_repeated },
  },
  ["config.verify_header"] = {
    { err = "needs header as the identifier, or as part of compound_identifier", test = verified_header_is_no_identifier },
  },
  ["config.window_size"] = {
    { err = "has one size twice: keep the window with the lower limit", test = size_is_repeated },
  },
}

-- Returns a copy of a value in which null has become the field's default, or nil.
local function with_defaults(field, value, parent)
  if value == nil or value == null then
    return field.default
  end
  if field.type == "record" then
    local record = { parent = parent }
    for _, entry in ipairs(field.fields) do
      local name, child = next(entry)
      record[name] = with_defaults(child, value[name], record)
    end
    return record
  end
  if field.type == "array" and field.elements.type == "record" then
    local records = {}
    for i, entry in ipairs(value) do
      records[i] = with_defaults(field.elements, entry, parent)
      records[i].earlier = { unpack(records, 1, i - 1) }
    end
    return records
  end
  return value
end

-- Returns the mistakes within a value, in the shape of Kong's own errors, or nil.
local function find_mistakes(field, value, path)
  local found = {}
  if field.type == "record" then
    for _, entry in ipairs(field.fields) do
      local name, child = next(entry)
      if value[name] ~= nil then
        local child_path = path .. "." .. name
        for _, mistake in ipairs(mistakes[child_path] or {}) do
          found[name] = found[name] or mistake.test(value) and mistake.err or nil
        end
        found[name] = found[name] or find_mistakes(child, value[name], child_path)
      end
    end
  elseif field.type == "array" then
    for i, entry in ipairs(value) do
      found[i] = find_mistakes(field.elements, entry, path)
    end
  end
  return next(found) and found or nil
end

function config.custom_validator(value)
  local found = find_mistakes(config, with_defaults(config, value), "config")
  return not found, found
end

return {
  name = "rate-limiting-go-preauth",
  fields = {
    { protocols = { default = { "grpc", "grpcs", "http", "https" }, description = "The protocols on which the plugin runs.", elements = { one_of = { "grpc", "grpcs", "http", "https" }, type = "string" }, required = true, type = "set" } },
    { config = config },
  },
}
