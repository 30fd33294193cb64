billing:
  children:
    refund:
      description: Wants money back
      examples: [Please refund my last payment, You billed me two times for one order]
    invoice:
      description: Needs an invoice or a receipt
      examples: [Send me the invoice for May, Can you add our VAT number to the receipt?]
    payment_failed:
      description: A payment does not go through
      examples: [My card was declined, Checkout says the payment failed]
    change_plan:
      description: Wants to upgrade, downgrade or cancel a subscription
      examples: [Move us to the yearly plan, How do I cancel my subscription?]

account:
  children:
    login:
      description: Cannot sign in, or has lost a password
      examples: [I forgot my password, The two-factor code never arrives]
    profile:
      description: Wants to change account details
      examples: [Update my email address, How do I rename our workspace?]
    delete_account:
      description: Wants the account and its data erased
      examples: [Close my account for good, Remove all my personal data]
    compromised:
      description: Suspects that someone else got into the account
      examples: [I think I was hacked, There is a sign-in that wasn't me]

technical:
  children:
    crash:
      description: The app crashes or shows an error
      examples: [The app closes as soon as I open it, I get error 500 when I save]
    slow:
      description: The product is slow
      examples: [Pages take a minute to load, Search has become really laggy]
    integration:
      description: Trouble with the API or a connected tool
      examples: [Our webhook stopped firing, The Slack sync is broken]

shipping:
  children:
    tracking:
      description: Asks where an order is
      examples: [Where is my package?, My order has not arrived yet]
    damaged:
      description: An item arrived broken or wrong
      examples: [The screen was cracked on delivery, You sent the wrong size]
    change_address:
      description: Wants delivery to another address
      examples: [Ship it to my office instead, I typed the wrong postcode]

feedback:
  description: An idea or an opinion, with nothing to fix
  examples: [It would be great to have a dark mode, I love the new design]
