-- Keeps the head and the tail of a reply's body as it passes, for the report at its end. An LLM's usage
-- stands in one of the two. If it does not, the reply's timing shows how long the model has reasoned.

local protocol = require "kong.plugins.rate-limiting-go.protocol"

local MAX_TAIL = protocol.MAX_REPLY_TAIL
local READ_FROM_START = { gzip = true, ["x-gzip"] = true, deflate = true }

local Reply = {}
Reply.__index = Reply

-- encoding is the reply's Content-Encoding, if it has one.
function Reply.new(encoding)
  local compressed = type(encoding) == "string" and READ_FROM_START[encoding:lower()]
  local now = ngx.now()
  return setmetatable({
    max_head = compressed and protocol.MAX_GZIP_REPLY or protocol.MAX_REPLY_HEAD,
    head = {}, -- chunks
    tail = {}, -- chunks, from the index `first` to `last`
    first = 1,
    last = 0,
    tail_size = 0,
    length = 0,
    complete = false,
    began_at = now,
    heard_at = now,
    pause = 0, -- the longest, in seconds
  }, Reply)
end

function Reply:end_pause()
  local now = ngx.now()
  self.pause = math.max(self.pause, now - self.heard_at)
  self.heard_at = now
end

-- Adds a chunk to the tail, and lets go of those that are no longer needed to fill it.
function Reply:add_to_tail(chunk)
  local tail = self.tail
  self.last = self.last + 1
  tail[self.last] = chunk
  self.tail_size = self.tail_size + #chunk
  while self.tail_size - #tail[self.first] >= MAX_TAIL do
    self.tail_size = self.tail_size - #tail[self.first]
    tail[self.first] = nil
    self.first = self.first + 1
  end
end

-- Takes the chunk that is passing.
function Reply:add(chunk, is_last)
  local room = self.max_head - self.length
  self.length = self.length + #chunk
  self.complete = is_last
  self:end_pause()
  if chunk == "" then
    return
  elseif #chunk <= room then
    self.head[#self.head + 1] = chunk
  elseif room > 0 then
    self.head[#self.head + 1] = chunk:sub(1, room)
    self:add_to_tail(chunk:sub(room + 1))
  else
    self:add_to_tail(chunk)
  end
end

-- Adds the facts about the body to a message, and returns what was kept as one body: the head, then the tail.
function Reply:close(message)
  if not self.complete then
    self:end_pause()
  end
  local n = #message
  message[n + 1], message[n + 2] = "reply_head_size", math.min(self.length, self.max_head)
  message[n + 3], message[n + 4] = "reply_length", self.length
  message[n + 5], message[n + 6] = "reply_complete", self.complete and 1 or false
  message[n + 7], message[n + 8] = "reply_duration", math.floor((self.heard_at - self.began_at) * 1000)
  message[n + 9], message[n + 10] = "reply_pause", math.floor(self.pause * 1000)

  local excess = self.tail_size - MAX_TAIL
  if excess > 0 then
    self.tail[self.first] = self.tail[self.first]:sub(excess + 1)
  end
  local chunks = table.move(self.tail, self.first, self.last, #self.head + 1, self.head)
  local content = table.concat(chunks)
  return { size = #content, content = content }
end

return Reply
