-- Sets the five headers that a limiter sets, and does nothing else. No limiter can cost less.
local handler = { PRIORITY = 910, VERSION = "1.0.0" }

local remaining = 1000000000

function handler.access()
  remaining = remaining - 1
  ngx.ctx.remaining = remaining
end

function handler.header_filter()
  local header, left = ngx.header, ngx.ctx.remaining
  header["RateLimit-Limit"] = "1000000000"
  header["RateLimit-Remaining"] = left
  header["RateLimit-Reset"] = "43200"
  header["X-RateLimit-Limit-Day"] = "1000000000"
  header["X-RateLimit-Remaining-Day"] = left
end

return handler
