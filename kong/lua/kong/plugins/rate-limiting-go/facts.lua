-- Reads the facts that the server asks for. The Go package plugin/facts says what each one means.

local cjson = require "cjson.safe"
local new_table = require "table.new"
local protocol = require "kong.plugins.rate-limiting-go.protocol"

local ngx, kong, type = ngx, kong, type

local MAX_HEADERS = 1000 -- the most that Kong will list

local function field_of(entity, name)
  return function(ctx)
    local found = ctx[entity]
    return found and found[name]
  end
end

local function tags_of(entity)
  return function(ctx)
    local tags = ctx[entity] and ctx[entity].tags
    return type(tags) == "table" and table.concat(tags, ",")
  end
end

-- Returns what another plugin has stored as JSON, unless it has no such form or is too long.
local function bounded_json(value)
  local json = value ~= nil and cjson.encode(value)
  return json and #json <= protocol.MAX_SHARED and json
end

-- Each takes the request's ngx.ctx, and what follows the colon in the fact's name.
local readers = {
  consumer_id = field_of("authenticated_consumer", "id"),
  consumer_username = field_of("authenticated_consumer", "username"),
  consumer_custom_id = field_of("authenticated_consumer", "custom_id"),
  consumer_tags = tags_of("authenticated_consumer"),
  credential_id = field_of("authenticated_credential", "id"),
  route_id = field_of("route", "id"),
  route_name = field_of("route", "name"),
  route_tags = tags_of("route"),
  service_id = field_of("service", "id"),
  service_name = field_of("service", "name"),
  service_tags = tags_of("service"),

  var = function(_, name) return ngx.var[name] end,
  entity = function(ctx, name) return cjson.encode(ctx[name]) end,
  shared = function(_, name) return bounded_json(kong.ctx.shared[name]) end,
  token = function() return kong.ctx.shared.authenticated_jwt_token end,
  method = function() return ngx.req.get_method() end,
  path = function() return kong.request.get_path() end,

  reply_status = function() return ngx.status end,
  reply_source = function() return kong.response.get_source() end,
  reply_latency = function(ctx) return ctx.KONG_WAITING_TIME end,
}

function readers.authenticated_groups(ctx)
  return bounded_json(kong.ctx.shared.authenticated_groups or ctx.authenticated_groups)
end

function readers.capture(_, name)
  local captures = kong.request.get_uri_captures()
  return captures.named[name] or captures.unnamed[tonumber(name)]
end

-- Returns what all spellings of a header's name have in common. nginx reads - and _ alike.
local function header_key(name)
  return (name:lower():gsub("-", "_"))
end

function readers.header_lines(_, key)
  local lines = {}
  for name, values in pairs(kong.request.get_headers(MAX_HEADERS)) do
    if header_key(name) == key then
      for _, value in ipairs(type(values) == "table" and values or { values }) do
        lines[#lines + 1] = name .. ":" .. value .. "\n"
      end
    end
  end
  return table.concat(lines)
end

function readers.reply_header(ctx, name)
  local kept = ctx.rate_limiting_go_kept_headers
  local value = kept and kept[name] or ngx.header[name]
  return type(value) == "table" and table.concat(value, ", ") or value
end

function readers.reply_grpc_status(ctx)
  return ngx.var.upstream_trailer_grpc_status or readers.reply_header(ctx, "grpc-status")
end

local facts = { header_key = header_key }

-- Keeps a reply's header readable as a fact after it has been removed from the reply.
function facts.keep_reply_header(ctx, name)
  local kept = ctx.rate_limiting_go_kept_headers or {}
  local key = name:lower()
  kept[key] = kept[key] or ngx.header[name]
  ctx.rate_limiting_go_kept_headers = kept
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
  local message = new_table(n + 2 * #needs, 0)
  for i = 1, n do
    message[i] = select(i, ...)
  end
  for i = 1, #needs do
    message[n + 2 * i - 1] = needs[i].name
    message[n + 2 * i] = false
  end
  return message
end

-- Reads the facts into such a message. One that is absent is false.
function facts.fill(message, needs, ctx)
  local n = #message - 2 * #needs
  for i = 1, #needs do
    local value = needs[i].read(ctx, needs[i].argument)
    message[n + 2 * i] = (type(value) == "string" or type(value) == "number") and value
  end
  return message
end

-- Reads one of the facts into such a message again, if it is among them.
function facts.refill(message, needs, ctx, name)
  local n = #message - 2 * #needs
  for i = 1, #needs do
    if needs[i].name == name then
      message[n + 2 * i] = needs[i].read(ctx, needs[i].argument) or false
    end
  end
end

return facts
