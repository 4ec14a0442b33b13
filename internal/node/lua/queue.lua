-- Waiters. A name's queue is a sorted set in byte order, the same on every
-- node, of entries "ticket:deadline". It decides order only, never safety.

-- A ticket lapses LIFE after its waiter last asked, or GRACE after its turn came.
local LIFE, GRACE = 900, 300

local QUEUES = KEYS[2]

-- The most tickets that one operation reads.
local SCAN = 1000

local function queue(key) return SIDE .. 'queue:' .. key end

local function waiter(entry)
  local ticket, group, deadline = match(entry, '^([^:]+:(%w+)):(%d+)$')
  return { entry = entry, ticket = ticket, group = group ~= 'x' and group or nil, deadline = tonumber(deadline) }
end

-- Queues are counted so that a node without waiters never has to look for one.
local function withdraw(key, ticket)
  if queues and call('ZREMRANGEBYLEX', queue(key), '[' .. ticket .. ':', '(' .. ticket .. ';') > 0
      and call('EXISTS', queue(key)) == 0 and call('DECR', QUEUES) <= 0 then
    call('DEL', QUEUES)
    queues = false
  end
end

local function enqueue(key, ticket)
  withdraw(key, ticket)
  if call('EXISTS', queue(key)) == 0 then
    call('INCR', QUEUES)
  end
  queues = true
  call('ZADD', queue(key), 0, ticket .. ':' .. digits(now() + LIFE))
  call('PEXPIRE', queue(key), LIFE)
  call('PEXPIRE', QUEUES, LIFE)
end

-- Up to count live waiters from the front, all before the ticket if one is given.
local function front(key, count, ticket)
  while queues do
    local live, lapsed = {}, false
    for _, entry in ipairs(call('ZRANGEBYLEX', queue(key), '-', ticket and '(' .. ticket or '+',
      'LIMIT', 0, math.min(count, SCAN))) do
      local one = waiter(entry)
      if one.deadline > now() then
        live[#live + 1] = one
      else
        withdraw(key, one.ticket)
        lapsed = true
      end
    end
    if not lapsed then
      return live
    end
  end
  return {}
end

-- The waiter that goes before a caller for whose group the name has the given
-- room, if there is one.
local function before(key, group, vacant, ticket)
  for position, one in ipairs(front(key, vacant, ticket)) do
    if one.group ~= group or position == vacant then
      return one
    end
  end
end

-- Wakes the waiters whose turn has come, once each, and starts their grace.
-- A waiter whose attempt failed gives its own ticket, and wakes no more than the
-- first, if that is older. Otherwise those for whom only a minority of the nodes
-- has room would keep waking each other.
local function summon(key, current, own)
  local first = front(key, 1)[1]
  local vacant = first and room(key, first.group, current) or 0
  if vacant <= 0 then
    return
  end
  for _, one in ipairs((vacant == 1 or own) and { first } or front(key, vacant)) do
    if one.group ~= first.group then
      return
    end
    if (not own or one.ticket < own) and one.deadline > now() + GRACE then
      call('ZADD', queue(key), 0, one.ticket .. ':' .. digits(now() + GRACE))
      call('ZREM', queue(key), one.entry)
      -- An ACL may forbid channels; the waiter's timer covers that.
      try('PUBLISH', SIDE .. 'wake:' .. sub(one.ticket, 17, 32), one.ticket)
    end
  end
end
