-- The marks are written in the same call as the grants that raised them.
if written > 2 then
  call(unpack(writes))
end
return (reply[4] or since ~= '0') and reply or reply[1]
