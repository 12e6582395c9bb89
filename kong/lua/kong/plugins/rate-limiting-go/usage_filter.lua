-- Takes the usage event out of an OpenAI stream, for a client that did not ask for it. That event has no
-- choices, and code that reads choices[0] fails on it.
--
-- Only an unfinished event is held back, and never the first.

local MAX_HELD = 16 * 1024 -- bytes; the usage event is far shorter
local EVENT_END = "\n\r?\n"

-- Text that a model wrote cannot match, because its quotes are escaped.
local function is_usage(event)
  return event:find('"usage"%s*:%s*{') and event:find('"choices"%s*:%s*%[%s*%]')
end

local UsageFilter = {}
UsageFilter.__index = UsageFilter

function UsageFilter.new()
  return setmetatable({ held = "", passing = true }, UsageFilter) -- passing: the present event goes out as it comes
end

-- Returns what the client gets in the place of a chunk.
function UsageFilter:pass(chunk, is_last)
  local text = self.held .. chunk
  local kept, from = {}, 1
  local _, to = text:find(EVENT_END)
  while to do
    local event = text:sub(from, to)
    if self.passing or not is_usage(event) then
      kept[#kept + 1] = event
    end
    self.passing = false
    from = to + 1
    _, to = text:find(EVENT_END, from)
  end

  local rest = text:sub(from)
  self.passing = self.passing or #rest > MAX_HELD
  if is_last then
    self.held = ""
    rest = (self.passing or not is_usage(rest)) and rest or ""
  elseif self.passing then
    self.held = rest:sub(-2):match("\n\r?$") or "" -- it may be the start of the event's end
  else
    self.held = rest
  end
  kept[#kept + 1] = rest:sub(1, #rest - #self.held)
  return table.concat(kept)
end

return UsageFilter
