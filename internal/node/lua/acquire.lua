-- An acquire that grant.lua could not settle.

-- Why op cannot have the key now, if it cannot: the rival, the milliseconds
-- until that may change, and the permits taken if another would do.
local function obstacle(key, op, there, current)
  if owns(op, there) then
    return nil
  end
  local vacant = room(key, op.group, current)
  if vacant <= 0 then
    return sub(there or current, 1, 80), call('PTTL', key)
  end
  local first = before(key, op.group, vacant, op.ticket)
  if first then
    return '', first.deadline - now()
  elseif there then
    local taken = groupIn(current) and call('ZRANGE', ends(key), 0, -1) or { holder(current).seat }
    return sub(there, 1, 80), call('PTTL', key), table.concat(taken, ' ')
  end
end

-- Keeps a waiter's place in each queue, or, when it stands aside, in those of
-- the names that it is refused. Returns the most waiters that are ahead of it.
local function wait(op, values, refused)
  local ahead = 0
  for i = op.first, op.last do
    if op.ticket and (refused[i] or not op.aside) then
      enqueue(KEYS[i], op.ticket)
      ahead = math.max(ahead, call('ZLEXCOUNT', queue(KEYS[i]), '-', '(' .. op.ticket))
    elseif op.ticket then
      withdraw(KEYS[i], op.ticket)
    end
    summon(KEYS[i], values[i], op.ticket)
  end
  return ahead
end

-- Acquire. With op.other, it takes that holder's place instead of a free one.
function verbs.a(op)
  if op.record and recorded(op) then
    return { DONE }
  elseif forgot then
    return { FORGOT }
  end

  local values, own, refused, refusal = {}, {}, {}, nil
  for i = op.first, op.last do
    local key = KEYS[i]
    local there, current = occupant(key, op)
    if current == NOT_A_STRING or current and not swept[key] and call('PTTL', key) == -1 then
      return { DATA }
    end
    values[i], own[i] = current, owns(op, there)
    if not op.other then
      local rival, ms, taken = obstacle(key, op, there, current)
      refused[i] = rival
      -- The oldest holder decides a tie, and explains a wait better than a queue.
      if rival and (not refusal or refusal[2] == '' or rival ~= '' and rival < refusal[2]) then
        refusal = { HELD, rival, ms, taken or '' }
      end
    elseif not own[i] and not owns(op.other, (occupant(key, op.other))) then
      return there and { HELD, sub(there, 1, 80), 0, '', 0 } or { MISSING }
    end
  end

  if refusal then
    refusal[5] = wait(op, values, refused)
    return refusal
  end
  for i = op.first, op.last do
    local key = KEYS[i]
    if own[i] then
      prolong(key, op, values[i], op.ms)
    elseif op.other then
      put(key, op, remove(key, op.other, values[i]), op.ms)
    else
      put(key, op, values[i], op.ms)
    end
    if op.ticket then
      withdraw(key, op.ticket)
    end
  end
  local mark = raise(op.firstStripe, op.lastStripe, op.value)
  return mark and { BEHIND, mark }
end
