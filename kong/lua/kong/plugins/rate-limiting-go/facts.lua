-- Reads the facts that the server asks for. The Go package plugin/facts says what each one means.

local cjson = require "cjson.safe"
local new_table = require "table.new"

local ngx, kong, type = ngx, kong, type

local MAX_BODY = 1048576
local MAX_HEADERS = 1000 -- the most that Kong will list

local function field(entity, name)
  return function(ctx)
    local found = ctx[entity]
    return found and found[name]
  end
end

-- Each takes the request's ngx.ctx, and what follows the colon in the fact's name.
local readers = {
  consumer_id = field("authenticated_consumer", "id"),
  consumer_username = field("authenticated_consumer", "username"),
  consumer_custom_id = field("authenticated_consumer", "custom_id"),
  credential_id = field("authenticated_credential", "id"),
  route_id = field("route", "id"),
  route_name = field("route", "name"),
  service_id = field("service", "id"),
  service_name = field("service", "name"),

  var = function(_, name) return ngx.var[name] end,
  entity = function(ctx, name) return cjson.encode(ctx[name]) end,
  token = function() return kong.ctx.shared.authenticated_jwt_token end,
  method = function() return ngx.req.get_method() end,
  path = function() return kong.request.get_path() end,
  body = function() return kong.request.get_raw_body(MAX_BODY) or true end, -- true says that it is too long

  reply_status = function() return ngx.status end,
  reply_source = function() return kong.response.get_source() end,
  reply_latency = function(ctx) return ctx.KONG_WAITING_TIME end,
}

local function tags_of(entity)
  return function(ctx)
    local tags = ctx[entity] and ctx[entity].tags
    return type(tags) == "table" and table.concat(tags, ",")
  end
end

readers.consumer_tags = tags_of("authenticated_consumer")
readers.route_tags = tags_of("route")
readers.service_tags = tags_of("service")

local function to_json(value)
  local json = value ~= nil and cjson.encode(value)
  return json and #json <= 65536 and json
end

function readers.shared(_, name)
  return to_json(kong.ctx.shared[name])
end

function readers.authenticated_groups(ctx)
  return to_json(kong.ctx.shared.authenticated_groups or ctx.authenticated_groups)
end

function readers.reply_grpc_status()
  return ngx.var.upstream_trailer_grpc_status or ngx.header["grpc-status"]
end

function readers.reply_header(ctx, name)
  local kept = ctx.rate_limiting_go_kept_headers
  local value = ngx.header[name] or kept and kept[name]
  return type(value) == "table" and table.concat(value, ", ") or value
end

function readers.capture(_, name)
  local captures = kong.request.get_uri_captures()
  return captures.named[name] or captures.unnamed[tonumber(name)]
end

function readers.header_lines(_, key)
  local lines = {}
  for name, values in pairs(kong.request.get_headers(MAX_HEADERS)) do
    if name:gsub("-", "_") == key then
      for _, value in ipairs(type(values) == "table" and values or { values }) do
        lines[#lines + 1] = name .. ":" .. value .. "\n"
      end
    end
  end
  return table.concat(lines)
end

local facts = {}

-- Keeps a reply's header readable as a fact after it has been removed from the reply.
function facts.keep_reply_header(ctx, name)
  local kept, key = ctx.rate_limiting_go_kept_headers or {}, name:lower()
  ctx.rate_limiting_go_kept_headers, kept[key] = kept, ngx.header[name] or kept[key]
end

-- Returns the named facts, each with its reader.
function facts.compile(names)
  local needs = {}
  for i, name in ipairs(names) do
    local kind, argument = name:match("^([^:]*):?(.*)$")
    needs[i] = { name = name, read = assert(readers[kind], name), argument = argument }
  end
  return needs
end

-- Returns a message that starts with the given values, and ends with each fact's name and room for its value.
function facts.message(needs, ...)
  local n = select("#", ...)
  local message = table.move({ ... }, 1, n, 1, new_table(n + 2 * #needs, 0))
  for i, fact in ipairs(needs) do
    message[n + 2 * i - 1], message[n + 2 * i] = fact.name, false
  end
  return message
end

-- Reads the facts into such a message. One that is absent is false.
function facts.fill(message, needs, ctx)
  local n = #message - 2 * #needs
  for i = 1, #needs do
    local value = needs[i].read(ctx, needs[i].argument)
    message[n + 2 * i] = (type(value) == "string" or type(value) == "number" or value == true) and value
  end
  return message
end

return facts
