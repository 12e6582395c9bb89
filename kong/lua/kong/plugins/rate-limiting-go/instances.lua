-- What a worker knows of each config: its JSON, the number that it goes by, and the facts that it needs.

local cjson = require "cjson"
local facts = require "kong.plugins.rate-limiting-go.facts"

local RECHECK = 5 -- seconds between checks for a rotated secret, which Kong writes into the same config table
local NONE = {}

local by_config = setmetatable({}, { __mode = "k" })
local by_slot = setmetatable({}, { __mode = "v" }) -- a config that Kong has dropped leaves a hole to fill

local instances = {}

local function set_needs(instance, answer)
  instance.needs = facts.compile(answer.needs or NONE)
  instance.reply_needs = facts.compile(answer.reply_needs or NONE)
  instance.needs_body = answer.needs_body
  instance.message = facts.message(instance.needs, "decide", 0, instance.slot)
end

-- Returns a config's instance.
function instances.of(conf)
  local instance = by_config[conf]
  if not instance then
    instance = { slot = #by_slot + 1, recheck_at = 0 }
    set_needs(instance, NONE)
    by_config[conf] = instance
    by_slot[instance.slot] = instance
  end
  if instance.recheck_at <= ngx.now() then
    instance.json = cjson.encode(conf)
    instance.recheck_at = ngx.now() + RECHECK
  end
  return instance
end

-- Takes the server's word on which facts a config needs.
function instances.learn(answer)
  local instance = by_slot[answer.slot]
  if instance then
    set_needs(instance, answer)
  end
end

return instances
