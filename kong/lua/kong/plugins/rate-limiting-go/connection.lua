-- One connection to a plugin server, which the requests of a Kong worker share.
--
-- A socket belongs to the timer that opened it. So any phase of a request may put a call in the queue, while
-- that timer writes the queue and hands out the answers.
--
-- A call is a table with these fields:
--
--   instance   whose config it concerns
--   message    what to send; its second value is set to the call's id
--   body       a body that goes with it, if any
--   on_answer  is given the call and its answer, or no answer if the connection ends first

local buffer = require "string.buffer"
local semaphore = require "ngx.semaphore"
local instances = require "kong.plugins.rate-limiting-go.instances"
local protocol = require "kong.plugins.rate-limiting-go.protocol"

local READ_TIMEOUT, SEND_TIMEOUT = 250, 10000 -- milliseconds
local MAX_TIMEOUTS = 4 -- so many read timeouts in a row mean that the server is frozen
local FULL_FRAME = 256 * 1024 -- bytes, after which the queue starts another frame
local MAX_FRAME = 64 * 1048576 -- of the server's
local FOREVER = 3600 -- seconds
local LEVELS = { err = ngx.ERR, warn = ngx.WARN, notice = ngx.NOTICE }

-- A short body goes with its call, unless too many bytes of those are unanswered. The server pulls any
-- other when it has the memory, in pieces.
local SHORT_BODY = 64 * 1024
local MAX_UNANSWERED = 1048576
local PIECE = 128 * 1024

local Connection = {}
Connection.__index = Connection

-- Calls socket:receive until it has timed out several times. One timeout proves nothing: nginx also
-- reports one if this worker has been too busy to look at the socket.
local function receive(socket, what)
  local so_far = ""
  local timeouts = 0
  while timeouts < MAX_TIMEOUTS do
    local data, err, part = socket:receive(type(what) == "number" and what - #so_far or what)
    if err ~= "timeout" then
      return data and so_far .. data, err
    end
    so_far = so_far .. part
    timeouts = part == "" and timeouts + 1 or 0
  end
  return nil, "timeout"
end

-- Returns a connection to the named plugin's server. Otherwise it returns nil, the reason, and true if
-- the server belongs to another plugin or another release.
function Connection.open(name, path)
  local socket = ngx.socket.tcp()
  socket:settimeouts(SEND_TIMEOUT, SEND_TIMEOUT, READ_TIMEOUT)
  local ok, err = socket:connect("unix:" .. path)
  if not ok then
    return nil, err
  end

  local greeting = "BRDG " .. name .. " protocol " .. protocol.VERSION
  socket:send(greeting .. "\n") -- if it fails, so does the next line
  local answer
  answer, err = receive(socket, "*l")
  if answer ~= greeting then
    socket:close()
    if err == "timeout" then
      return nil, err
    end
    return nil, ("this bridge is %q and the server %s: check the socket setting, and install both from one release")
      :format(greeting, answer and ("%q"):format(answer:sub(1, 80)) or "hung up without a greeting"), true
  end

  return setmetatable({
    socket = socket,
    queue = buffer.new(), -- the messages of the next frame
    frames = {}, -- full frames, which go before it
    uploads = {}, -- the calls whose bodies the server has pulled
    work = semaphore.new(), -- the writer waits on it while all three are empty
    calls = {}, -- by id, those that are unanswered
    last_id = 0,
    unanswered_bytes = 0, -- of the bodies that went with those calls
    configs = setmetatable({}, { __mode = "k" }), -- by instance, the JSON that the server has been sent
    writing = false,
    leaving = false, -- no more calls are made on it
    ended = false,
  }, Connection)
end

function Connection:wake_writer()
  if self.work:count() < 0 then
    self.work:post()
  end
end

function Connection:has_unwritten()
  return #self.queue > 0 or #self.frames > 0
end

-- Queues a message that gets no answer, in any phase.
function Connection:send(message)
  local queued = #self.queue
  if queued == 0 then
    self:wake_writer()
  elseif queued > FULL_FRAME then
    self.frames[#self.frames + 1] = self.queue:get()
  end
  self.queue:encode(message)
end

-- Queues a call, in any phase, and returns its id. The server first gets its config, if that is new or changed.
function Connection:call(call)
  local instance, body = call.instance, call.body
  if self.configs[instance] ~= instance.json then
    self.configs[instance] = instance.json
    self:send({ "config", 0, instance.slot, instance.json })
  end

  local id = self.last_id + 1
  self.last_id = id
  call.bytes = 0
  if body then
    local goes_along = body.content and body.size <= SHORT_BODY and self.unanswered_bytes < MAX_UNANSWERED
    call.bytes = goes_along and body.size or 0
    self.unanswered_bytes = self.unanswered_bytes + call.bytes
    self:send({ "body", id, body.size, goes_along and body.content or false, body.path or false })
  end
  call.message[2] = id
  self:send(call.message)
  self.calls[id] = call
  return id
end

-- Returns the piece of a body that starts after so many bytes. It is empty if the file cannot be read.
local function piece_of(body, offset)
  if body.content then
    return body.content:sub(offset + 1, offset + PIECE)
  end
  local file = io.open(body.path, "rb")
  if not file then
    return ""
  end
  file:seek("set", offset)
  local piece = file:read(PIECE)
  file:close()
  return piece or ""
end

-- Queues one piece of the upload whose turn it is. Other messages thus never wait behind more than that.
function Connection:queue_piece()
  local upload = table.remove(self.uploads, 1)
  local call = self.calls[upload.id]
  if not call then -- the server has answered without it
    return
  end
  local piece = piece_of(call.body, upload.offset)
  self:send({ "piece", upload.id, 0, piece })
  upload.offset = upload.offset + #piece
  if piece ~= "" and upload.offset < call.body.size then
    self.uploads[#self.uploads + 1] = upload
  end
end

-- Writes the next frame, if there is one. It reports false if the socket has failed.
function Connection:write_frame()
  local frame = table.remove(self.frames, 1) or self.queue:get()
  if frame == "" then
    return true
  end
  self.writing = true
  local sent = self.socket:send({ ("%08x"):format(#frame), frame })
  self.writing = false
  return sent ~= nil
end

-- Writes whatever is queued, until the socket fails.
function Connection:write()
  repeat
    if #self.uploads > 0 then
      ngx.sleep(0) -- a long body must not keep the worker from its requests
      self:queue_piece()
    elseif not self:has_unwritten() then
      self.work:wait(FOREVER)
    end
  until not self:write_frame()
  self.ended = true
end

-- Acts on a message from the server.
function Connection:take(message, owner)
  local call = self.calls[message.id]
  if call and message.pull then
    self.uploads[#self.uploads + 1] = { id = message.id, offset = 0 }
    self:wake_writer()
  elseif call then
    self.calls[message.id] = nil
    self.unanswered_bytes = self.unanswered_bytes - call.bytes
    call:on_answer(message)
  elseif message.slot then
    instances.learn(message)
  elseif message.line then
    ngx.log(LEVELS[message.level], message.line)
  elseif message.goodbye then
    owner:retire(self)
  end
end

local messages = buffer.new()

-- Reads a frame and acts on its messages. It returns the reason if it cannot.
function Connection:read(owner)
  local digits, err = receive(self.socket, 8)
  local length = digits and tonumber(digits, 16)
  if not length or length > MAX_FRAME then
    return err or "malformed frame"
  elseif length == 0 then
    return owner:heartbeat(self)
  end
  local frame
  frame, err = receive(self.socket, length)
  messages:set(frame or "")
  while #messages > 0 do
    self:take(messages:decode(), owner)
  end
  return err
end

function Connection:is_idle()
  return not next(self.calls)
end

function Connection:is_done()
  return self.leaving and self:is_idle() and not self:has_unwritten() and not self.writing
end

-- Serves the connection until it ends. It calls owner:heartbeat at each of the server's. It calls
-- owner:retire as soon as new calls must go elsewhere, with the reason if something has gone wrong.
function Connection:run(owner)
  local writer = ngx.thread.spawn(self.write, self)
  local _, err
  repeat
    _, err = pcall(self.read, self, owner)
  until err or self.ended or self:is_done()
  owner:retire(self, err or self.ended and "cannot write")

  self.ended = true
  ngx.thread.kill(writer)
  self.socket:close()
  for id, call in pairs(self.calls) do
    self.calls[id] = nil
    call:on_answer(nil)
  end
end

return Connection
