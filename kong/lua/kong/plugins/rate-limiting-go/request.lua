-- Reads a request's body, and changes the request for the upstream.
--
-- A body, of a request or of a reply, is a table with its size, and either its content or the path of the
-- file that nginx keeps it in. Such a file is never read into memory whole.

local facts = require "kong.plugins.rate-limiting-go.facts"

local ngx = ngx

local EARLY_BODY = 128 * 1024 -- bytes; a longer body waits until the server asks, as it may refuse without it
local PIECE = 64 * 1024
local ALL_HEADERS = 0

local request = {}

-- Returns the request's body, once the client has sent it all.
function request.body()
  ngx.req.read_body()
  local path = ngx.req.get_body_file()
  if not path then
    local content = ngx.req.get_body_data() or ""
    return { size = #content, content = content }
  end
  local file = assert(io.open(path, "rb"))
  local size = file:seek("end")
  file:close()
  return { size = size, path = path }
end

-- Returns the body if it is known to be short.
function request.short_body()
  local length = tonumber(ngx.var.http_content_length)
  return length and length > 0 and length <= EARLY_BODY and request.body() or nil
end

-- Appends the next bytes of a file to the new body.
local function copy(file, length)
  while length > 0 do
    local piece = assert(file:read(math.min(length, PIECE)))
    ngx.req.append_body(piece)
    length = length - #piece
    if length > 0 then
      ngx.sleep(0) -- other requests get their turn
    end
  end
end

-- Puts text in the place of so many bytes of the body, after the first `at`.
function request.splice(at, removed, text)
  local body = request.body()
  if body.content then
    return ngx.req.set_body_data(body.content:sub(1, at) .. text .. body.content:sub(at + removed + 1))
  end
  local file = assert(io.open(body.path, "rb")) -- it stays readable when nginx deletes it
  ngx.req.init_body(PIECE)
  copy(file, at)
  ngx.req.append_body(text)
  file:seek("cur", removed)
  copy(file, body.size - at - removed)
  ngx.req.finish_body()
  file:close()
end

-- Keeps a header from the upstream. nginx reads - and _ in a name alike, but removes only the spelling that
-- it is given.
function request.withhold(name)
  local key = facts.header_key(name)
  for spelling in pairs(ngx.req.get_headers(ALL_HEADERS)) do
    if facts.header_key(spelling) == key then
      ngx.req.clear_header(spelling)
    end
  end
end

return request
