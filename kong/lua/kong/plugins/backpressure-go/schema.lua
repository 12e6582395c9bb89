-- Code generated from the plugin's declaration in Go by `make docs`. DO NOT EDIT.
-- luacheck: no max line length

local null = ngx.null

local config = { entity_checks = {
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
}, fields = {
  { max_concurrent = { between = { 1, 1000000 }, description = "The most requests that may be in flight in the namespace. With an `identifier`, each client may have this many.", required = true, type = "integer" } },
  { max_rate = { between = { 1, 1000000000 }, description = "The most requests admitted each second, in the namespace or, with an `identifier`, for each client. After a quiet second, this many may pass at once.", type = "number" } },
  { latency_target = { between = { 1, 3600000 }, description = "The p99 latency, in milliseconds, to keep the upstream under. While it is slower, the plugin lowers `max_concurrent` and `max_rate`.", type = "integer" } },
  { min_concurrent = { between = { 1, 1000000 }, default = 3, description = "`latency_target` never lowers `max_concurrent` below this.", type = "integer" } },
  { max_hold = { between = { 100, 3600000 }, default = 65000, description = "The most milliseconds that one request holds a permit. After that the request no longer counts, so set this above your longest request.", err = "must be from 100 to 3600000 milliseconds", type = "integer" } },
  { abort_grace = { between = { 0, 3600000 }, default = 1000, description = "The most milliseconds that a request keeps its permit after its client has left or Kong has timed out.", type = "integer" } },
  { breaker = { description = "Stops traffic to an upstream that keeps failing. Each node has one breaker for each namespace.", fields = {
    { enabled = { default = true, description = "`false` turns the breaker off.", type = "boolean" } },
    { failures = { between = { 1, 1000000 }, default = 10, description = "How many upstream failures in a row open the breaker.", type = "integer" } },
    { statuses = { description = "The upstream's statuses that count as failures. A gRPC status counts as its HTTP status. A failed connection or a timeout always counts.", elements = { between = { 400, 599 }, type = "integer" }, len_max = 200, len_min = 0, type = "array" } },
    { probe_interval = { between = { 10, 3600000 }, default = 1000, description = "While the breaker is open, it lets one request through every this many milliseconds, to test the upstream.", type = "integer" } },
    { ramp = { between = { 0, 3600000 }, default = 5000, description = "Once such a request succeeds, traffic grows from 10% to 100% over this many milliseconds.", type = "integer" } },
  }, required = false, type = "record" } },
  { max_wait = { between = { 0, 30000 }, description = "Milliseconds that a request waits for a permit before it is shed. With 0, a client's next request can be shed before its last one's permit is back.", type = "integer" } },
  { max_queue = { between = { 1, 10000 }, default = 1000, description = "The most requests that wait on one node, in the namespace or, with an `identifier`, for each client. When the queue is full, the newest request with the lowest priority is shed.", type = "integer" } },
  { priority = { between = { 0, 9 }, default = 0, description = "The priority of requests that match none of `lanes`.", type = "integer" } },
  { lanes = { description = "Gives some consumers or routes another priority. A request uses the first entry that it matches.", elements = { entity_checks = {
    { conditional_at_least_one_of = { if_field = "priority", if_match = { required = true }, then_at_least_one_of = { "groups", "routes" }, then_err = "a lane needs groups or routes" } },
  }, fields = {
    { priority = { between = { 0, 9 }, description = "The priority of the requests that match this entry.", required = true, type = "integer" } },
    { groups = { description = "Matches consumers that have the tag `group:NAME` for one of these names.", elements = { len_max = 256, len_min = 1, match_none = {
      { err = "must be a group's name, without group: before it and with no comma or slash", pattern = "^group:" },
      { err = "must be a group's name, without group: before it and with no comma or slash", pattern = "[,/]" },
    }, type = "string" }, len_max = 256, len_min = 0, type = "array" } },
    { routes = { description = "Matches the routes with these names or ids. If `groups` is set too, a request must match both.", elements = { len_max = 256, len_min = 1, type = "string" }, len_max = 256, len_min = 0, type = "array" } },
  }, required = false, type = "record" }, len_max = 32, len_min = 0, type = "array" } },
  { priority_wait = { between = { 0, 30000 }, default = 1000, description = "Milliseconds that a request with a priority above 0 may wait, if that is more than `max_wait`. If a lane's queue has not emptied for 3 × `priority_wait`, new requests wait only `priority_wait` / 20.", type = "integer" } },
  { namespace = { description = "Instances with the same namespace share permits, the adaptive limit and the breaker. Give them the same limits.", len_max = 256, len_min = 1, type = "string" } },
  { strategy = { description = "`redis` shares the counts between all nodes. `local` counts on each node by itself.", err = "must be local or redis; cluster means counting in Kong's Postgres, which this plugin cannot do, so use redis", one_of = { "local", "redis" }, type = "string" } },
  { fault_tolerant = { default = true, description = "What happens while Redis is unavailable. With `true`, each node enforces an equal share of the limits. With `false`, requests get 503.", type = "boolean" } },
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
  { identifier = { description = "Whose requests count together. `consumer-group` is the consumer's entry in `group_limits`, or else its first `group:` tag alphabetically.", one_of = { "consumer", "credential", "ip", "service", "route", "header", "path", "consumer-group", "jwt_claim", "global", "tag", "query", "cookie", "uri_capture", "body" }, type = "string" } },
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
  { on_missing_identifier = { default = "ip", description = "What happens to a request that lacks the identifier. `ip` counts it by its credential, or by its address if it has none. `reject` answers 403.", one_of = { "ip", "reject" }, type = "string" } },
  { dry_run = { default = false, description = "Counts and records the requests that would be shed, but lets every request pass without waiting for a permit.", type = "boolean" } },
  { error_code = { between = { 200, 599 }, default = 503, description = "The status of a shed request.", type = "integer" } },
  { error_message = { default = "The service is overloaded", description = "The message in the response to a shed request.", len_max = 4096, len_min = 1, type = "string" } },
  { retry_after = { between = { 1, 86400 }, default = 1, description = "The seconds in a shed request's `Retry-After`.", type = "integer" } },
  { retry_after_jitter_max = { between = { 0, 86400 }, default = 0, description = "Up to this many seconds are added to `Retry-After` at random, so that shed clients do not return together.", type = "integer" } },
}, required = true, type = "record" }

-- Each function below reports whether the record r has a mistake that Kong's own validators cannot see.

local function any(list, f)
  for i, entry in ipairs(list) do
    if f(entry, i) then return true end
  end
  return false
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
  ["config.error_code"] = {
    { err = "must not be 408, 444 or 499, with which nginx closes the connection and sends no response", test = status_closes_connection },
  },
  ["config.verify_header"] = {
    { err = "needs header as the identifier, or as part of compound_identifier", test = verified_header_is_no_identifier },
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
  name = "backpressure-go",
  fields = {
    { protocols = { default = { "grpc", "grpcs", "http", "https" }, description = "The protocols on which the plugin runs.", elements = { one_of = { "grpc", "grpcs", "http", "https" }, type = "string" }, required = true, type = "set" } },
    { config = config },
  },
}
