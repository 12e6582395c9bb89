-- Counts what a server has missed, until one can be told: the requests that the bridge passed or refused by
-- itself, and the replies that it could not report.

local Missed = {}
Missed.__index = Missed

function Missed.new(name)
  local self = setmetatable({ key = "rate-limiting-go:" .. name .. ":missed" }, Missed)
  self:reset()
  return self
end

function Missed:reset()
  self.passed = 0
  self.refused = 0
  self.replies = 0
end

function Missed:any()
  return self.passed + self.refused + self.replies > 0
end

-- what is "passed", "refused" or "replies".
function Missed:count(what)
  self[what] = self[what] + 1
end

function Missed:describe()
  local text = "Unchecked meanwhile, this worker passed " .. self.passed .. " requests and refused " .. self.refused
  if self.replies > 0 then
    return text .. ". " .. self.replies .. " replies could not be settled"
  end
  return text
end

-- Leaves the counts of an exiting worker for another to report.
function Missed:bequeath()
  ngx.shared.kong_locks:rpush(self.key, self.passed .. " " .. self.refused .. " " .. self.replies)
  self:reset()
end

-- Sends the server this worker's counts, and any that another has left.
function Missed:report(connection)
  if self:any() then
    connection:send({ "missed", 0, 0, self.passed, self.refused, self.replies })
    self:reset()
  end
  local left = ngx.shared.kong_locks:lpop(self.key)
  if left then
    connection:send({ "missed", 0, 0, left:match("(%d+) (%d+) (%d+)") })
  end
end

return Missed
